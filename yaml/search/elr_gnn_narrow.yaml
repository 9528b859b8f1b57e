# A second round, in which the wide search's winner for a graph is the first trial. On Citeseer it
# looks near the two winners that validated best; on PolBlogs, also at ranks of 2 or more with loops.
# The commands are at the top of yaml/settings/elr_gnn_narrow.yaml.
include: [../benchmark.yaml, ../settings/elr_gnn_wide.yaml]
datasets: [citeseer, polblogs]
seeds: [100, 101]
attacks:
  mettack: {use: published_mettack, budgets: [0, 0.05, 0.1, 0.15, 0.2, 0.25]}
search:
  per: graph
  trials: 8
  finalists: 3
  spaces:
    ELR-GNN:
      limits: {patience: 200, max_edges: 450000}
      params:
        rank: [64, 128]
        epsilon: {low: 0.002, high: 0.015, log: true}
        structure_lr: {low: 0.01, high: 0.1, log: true}
        lambda_sim: {low: 1e-6, high: 3e-5, log: true}
        lambda_fr: {low: 2e-4, high: 0.003, log: true}
        hidden: [64]
        input_dropout: [0.5]
        self_loops: [true]
        straight_through: [false]
      per_dataset:
        polblogs:
          rank: {low: 2, high: 30, log: true}
          epsilon: {low: 0.002, high: 0.1, log: true}
          structure_lr: {low: 1e-5, high: 3e-4, log: true}
          lambda_sim: {low: 0.003, high: 0.3, log: true}
          lambda_fr: {low: 0.01, high: 1.0, log: true}
          self_loops: [true, false]
          straight_through: [true, false]
      start:
        citeseer:
          - {rank: 128, epsilon: 0.0051, structure_lr: 0.043, lambda_sim: 1.21e-5, lambda_fr: 0.00111}
          - {rank: 128, epsilon: 0.00309, structure_lr: 0.035, lambda_sim: 2.22e-6, lambda_fr: 0.000362}
        polblogs:
          - {rank: 2, epsilon: 0.01, structure_lr: 1e-4, lambda_sim: 0.1, lambda_fr: 0.03, self_loops: true, straight_through: false}
          - {rank: 10, epsilon: 0.02, structure_lr: 1e-4, lambda_sim: 0.1, lambda_fr: 0.03, self_loops: true, straight_through: false}
