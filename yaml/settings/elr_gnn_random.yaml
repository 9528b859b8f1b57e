# Found on validation accuracy by: elrdgl tune yaml/search/elr_gnn_random.yaml
defenses:
  ELR-GNN:
    use: elr_gnn
    per_dataset:
      cora: {rank: 64, epsilon: 0.01, structure_lr: 0.03, lambda_sim: 0.0001, lambda_fr: 0.002, hidden: 64,
        input_dropout: 0.5, self_loops: true, straight_through: false}
      citeseer: {rank: 64, epsilon: 0.01, structure_lr: 0.03, lambda_sim: 0.0001, lambda_fr: 0.002, hidden: 64,
        input_dropout: 0.5, self_loops: true, straight_through: false}
      polblogs: {rank: 17, epsilon: 0.067, structure_lr: 0.0001, lambda_sim: 0.15, lambda_fr: 1.9, hidden: 64,
        input_dropout: 0.5, self_loops: false, straight_through: true}
