# A third round for Citeseer at 25%, which also searches the GCN's dropout and larger steps.
#   elrdgl tune yaml/search/elr_gnn_dropout.yaml --out yaml/settings/elr_gnn_dropout.yaml
include: [../settings/elr_gnn_wide.yaml, ../settings/elr_gnn_narrow.yaml]
datasets: [citeseer]
seeds: [100, 101]
attacks:
  mettack: {use: published_mettack, budgets: [0.25]}
search:
  per: graph
  trials: 24
  finalists: 3
  repeats: 3
  spaces:
    ELR-GNN:
      limits: {patience: 250, max_edges: 450000}
      params:
        rank: [32, 64, 128]
        epsilon: {low: 0.003, high: 0.02, log: true}
        structure_lr: {low: 0.02, high: 0.6, log: true}
        lambda_sim: {low: 1e-6, high: 1e-4, log: true}
        lambda_fr: {low: 1e-4, high: 0.003, log: true}
        hidden: [64]
        dropout: [0.5, 0.8]
        input_dropout: [0.5, 0.7, 0.85]
      start:
        citeseer:
          - {rank: 64, epsilon: 0.00593, structure_lr: 0.218, lambda_sim: 3.9e-5, lambda_fr: 0.00226, dropout: 0.8, input_dropout: 0.7}
          - {rank: 128, epsilon: 0.0051, structure_lr: 0.043, lambda_sim: 1.21e-5, lambda_fr: 0.00111, dropout: 0.5, input_dropout: 0.7}
          - {rank: 64, epsilon: 0.01, structure_lr: 0.1, lambda_sim: 1e-5, lambda_fr: 5e-4, dropout: 0.8, input_dropout: 0.5}
