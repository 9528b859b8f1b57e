title: "Table II: accuracy and time at mettack 25%, 1,000 epochs each"
include: [parts/benchmark.yaml, settings/elr_gnn.yaml, settings/pro_gnn.yaml, parts/brief_pro_gnn.yaml, quoted/table2.yaml]
timing: true
attacks:
  mettack: {use: published_mettack, budgets: [0.25]}
defenses:
  Pro-GNN-fs: false
  GCN-SVD:  # with ELR-GNN's ranks, as in the paper
    use: gcn_svd
    params: {epochs: 1000, rank: 128}
    per_dataset:
      polblogs: {rank: 12}
  # Ten epochs, timed and scaled up. Remove `epochs` and `extrapolate_to` for the accuracy too.
  Pro-GNN:
    params: {epochs: 10}
    extrapolate_to: 1000
    seeds: [0]
    per_dataset:
      polblogs: {alpha: 1e-4, beta: 5, gamma: 10, lambda_smooth: 0}
  ELR-GNN: {use: elr_gnn}
