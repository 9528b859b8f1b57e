# A wide search over every reading of the paper, on the 25% graphs.
include: ../benchmark.yaml
seeds: [100]
attacks:
  mettack: {use: published_mettack, budgets: [0.25]}
defenses:
  ELR-GNN: {use: elr_gnn}
search:
  trials: 200
  spaces:
    ELR-GNN:
      limits: {epochs: 600, patience: 150, max_edges: 500000}
      params:
        rank: {low: 8, high: 200, log: true}
        epsilon: {low: 0.002, high: 0.3, log: true}
        structure_lr: {low: 1e-4, high: 3.0, log: true}
        lambda_sim: {low: 1e-6, high: 3.0, log: true}
        lambda_fr: {low: 1e-5, high: 3.0, log: true}
        hidden: [16, 32, 64]
        input_dropout: [0, 0.5]
        self_loops: [true, false]
        degrees: [estimate, input]
        similarity: [normalised, unnormalised]
        squared_norms: [true, false]
        straight_through: [true, false]
      per_dataset:
        polblogs:
          rank: {low: 2, high: 30, log: true}
