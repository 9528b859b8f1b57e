# The settings of Pro-GNN's authors for these graphs. On PolBlogs, validation accuracy at 25% chose
# gamma 10 over their 1 (73 against 54).
defenses:
  Pro-GNN-fs:
    use: pro_gnn_fs
    per_dataset:
      polblogs: {alpha: 1e-4, beta: 5, gamma: 10}
  Pro-GNN:
    use: pro_gnn
    per_dataset:
      citeseer: {lambda_smooth: 1e-4}
