# ELR-GNN's settings for each graph of Table I. The equations stay as printed; what the paper
# leaves open is searched. docs/elr-gnn.md explains the readings.
#   elrdgl tune yaml/search/elr_gnn.yaml --out my_settings.yaml
include: [../parts/benchmark.yaml, ../settings/elr_gnn.yaml]  # the first trial of each search
seeds: [100, 101, 102]
attacks:
  mettack: {use: published_mettack, budgets: [0, 0.05, 0.1, 0.15, 0.2, 0.25]}
search:
  per: graph
  trials: 16
  finalists: 2
  repeats: 2
  spaces:
    ELR-GNN:
      limits: {patience: 200, max_edges: 450000}
      params:
        rank: [7, 16, 32, 64, 128, 192]
        epsilon: {low: 0.002, high: 0.05, log: true}
        structure_lr: {low: 0.001, high: 0.6, log: true}
        lambda_sim: {low: 1e-6, high: 0.003, log: true}
        lambda_fr: {low: 1e-4, high: 0.06, log: true}
        hidden: [16, 32, 64]
        dropout: [0.5, 0.8]
        input_dropout: [0, 0.5, 0.7, 0.85]
        self_loops: [true]
        straight_through: [false]
      per_dataset:
        polblogs:
          rank: {low: 2, high: 30, log: true}
          epsilon: {low: 0.002, high: 0.2, log: true}
          structure_lr: {low: 1e-5, high: 0.002, log: true}
          lambda_sim: {low: 0.003, high: 1.0, log: true}
          lambda_fr: {low: 0.01, high: 3.0, log: true}
          self_loops: [true, false]
          straight_through: [true, false]
