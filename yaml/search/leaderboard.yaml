# The same six trials for every defense of the leaderboard, on each split by itself: one split's
# validation nodes are another's test nodes. The first trial is the defense's defaults.
#   elrdgl tune yaml/search/leaderboard.yaml --out yaml/settings/leaderboard.yaml
include: ../fresh_splits.yaml
seeds: [100]
attacks:
  mettack: {budgets: [0.25, 0]}
  nettack: false
  random: false
search:
  trials: 6
  finalists: 1
  spaces:
    MLP:
      params: &training {hidden: [16, 64], weight_decay: {low: 1e-4, high: 2e-2, log: true}}
    GCN: {params: *training}
    GAT:
      params: {lr: [0.005, 0.01], weight_decay: {low: 1e-4, high: 2e-2, log: true}}
    RGCN:
      params: {hidden: [32, 64], dropout: [0.3, 0.6]}
    GCN-Jaccard:
      params: {threshold: {low: 0.005, high: 0.06}}
    GCN-SVD:
      params: {rank: {low: 5, high: 200, log: true}}
    SimP-GCN:
      params: {gate_bias: [-2, -1, 0, 2], lambda_ssl: [1, 5, 50]}
    E-GNN:
      params: {steps: [3, 5, 10], lambda_1: [0, 3, 9], lambda_2: [3, 9]}
    GNNGuard:
      params: {threshold: {low: 0.02, high: 0.2}}
    ELR-GNN:
      params: {rank: {low: 30, high: 128, log: true}, lambda_fr: {low: 1e-3, high: 4e-3, log: true}}
      per_dataset:
        polblogs-1: &featureless {rank: {low: 5, high: 20}, lambda_fr: {low: 0.5, high: 4, log: true}}
        polblogs-2: *featureless
        polblogs-3: *featureless
    ELR+:
      params: {rank: [128, 256, 512], self_training: [1, 2, 3]}
