# The settings of Pro-GNN's authors for these graphs.
defenses:
  Pro-GNN-fs:
    use: pro_gnn_fs
    per_dataset:
      polblogs: {alpha: 1e-4, beta: 5}
  Pro-GNN:
    use: pro_gnn
    per_dataset:
      citeseer: {lambda_smooth: 1e-4}
