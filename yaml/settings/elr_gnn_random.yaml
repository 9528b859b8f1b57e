# Found on validation accuracy by: elrdgl tune yaml/search/elr_gnn_random.yaml
defenses:
  ELR-GNN:
    use: elr_gnn
    per_dataset:
      cora: {rank: null, epsilon: null, structure_lr: null, lambda_sim: null, lambda_fr: null, hidden: 64,
        input_dropout: 0.5, self_loops: null, straight_through: null}
      citeseer: {rank: null, epsilon: null, structure_lr: null, lambda_sim: null, lambda_fr: null, hidden: 64,
        input_dropout: 0.5, self_loops: null, straight_through: null}
      polblogs: {rank: null, epsilon: null, structure_lr: null, lambda_sim: null, lambda_fr: null, hidden: 64,
        input_dropout: 0.5, self_loops: null, straight_through: null}
