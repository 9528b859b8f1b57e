# One setting per dataset for Figure 3: the defaults against three winners from Table I.
#   elrdgl tune yaml/search/elr_gnn_random.yaml --out yaml/settings/elr_gnn_random.yaml
include: elr_gnn_wide.yaml
seeds: [100]
attacks:
  mettack: false
  random: {use: random, budgets: [0.6]}
defenses:
  ELR-GNN:
    params: {rank: null, epsilon: null, structure_lr: null, lambda_sim: null, lambda_fr: null, hidden: 64,
      input_dropout: 0.5, self_loops: null, straight_through: null}
search:
  per: dataset
  trials: 4
  finalists: 2
  repeats: 1
  spaces:
    ELR-GNN:
      start:
        cora: &citations
          - {rank: 128, epsilon: 0.0073, structure_lr: 0.015, lambda_sim: 1.1e-4, lambda_fr: 8e-4, hidden: 16, input_dropout: 0.5}
          - {rank: 128, epsilon: 0.0051, structure_lr: 0.043, lambda_sim: 1.21e-5, lambda_fr: 0.00111, hidden: 64, input_dropout: 0.5}
          - {rank: 192, epsilon: 0.01, structure_lr: 0.01, lambda_sim: 1e-4, lambda_fr: 0.002, hidden: 32, input_dropout: 0.5}
        citeseer: *citations
        polblogs:
          - {rank: 12, epsilon: 0.059, structure_lr: 1.4e-4, lambda_sim: 0.044, lambda_fr: 0.76, hidden: 64, input_dropout: 0.5, straight_through: true}
          - {rank: 19, epsilon: 0.155, structure_lr: 0.0018, lambda_sim: 0.0836, lambda_fr: 0.033, hidden: 32, input_dropout: 0, straight_through: true}
          - {rank: 5, epsilon: 0.05, structure_lr: 0.001, lambda_sim: 0.1, lambda_fr: 0.03, hidden: 16, input_dropout: 0, straight_through: false}
