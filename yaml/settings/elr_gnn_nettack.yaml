# Found on validation accuracy by: elrdgl tune yaml/search/elr_gnn_nettack.yaml
defenses:
  ELR-GNN:
    use: elr_gnn
    per_dataset:
      cora: {rank: 128, epsilon: 0.0073, structure_lr: 0.015, lambda_sim: 0.00011, lambda_fr: 0.0008,
        hidden: 16, input_dropout: 0.5, self_loops: true, straight_through: false}
      citeseer: {rank: 128, epsilon: 0.0051, structure_lr: 0.043, lambda_sim: 1.21e-05, lambda_fr: 0.00111,
        hidden: 64, input_dropout: 0.5, self_loops: true, straight_through: false}
      polblogs: {rank: 17, epsilon: 0.067, structure_lr: 0.0001, lambda_sim: 0.15, lambda_fr: 1.9, hidden: 64,
        input_dropout: 0.5, self_loops: false, straight_through: true}
