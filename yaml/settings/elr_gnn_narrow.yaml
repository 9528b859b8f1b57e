# Found on validation accuracy by: elrdgl tune yaml/search/elr_gnn_narrow.yaml --only dataset=citeseer,budget=0,0.05,0.25
# Found on validation accuracy by: elrdgl tune yaml/search/elr_gnn_narrow.yaml --only dataset=polblogs,budget=0,0.05
defenses:
  ELR-GNN:
    use: elr_gnn
    per_graph:
      citeseer:
        mettack:
          0.0: {rank: 128, epsilon: 0.00251, structure_lr: 0.0262, lambda_sim: 2.96e-05, lambda_fr: 0.00273,
            hidden: 64, input_dropout: 0.5, self_loops: true, straight_through: false}
          0.05: {rank: 128, epsilon: 0.00309, structure_lr: 0.035, lambda_sim: 2.22e-06, lambda_fr: 0.000362,
            hidden: 64, input_dropout: 0.5, self_loops: true, straight_through: false}
          0.25: {rank: 64, epsilon: 0.01, structure_lr: 0.03, lambda_sim: 0.0001, lambda_fr: 0.002, hidden: 64,
            input_dropout: 0.5, self_loops: true, straight_through: false}
      polblogs:
        mettack:
          0.0: {rank: 10, epsilon: 0.02, structure_lr: 0.0001, lambda_sim: 0.1, lambda_fr: 0.03, hidden: 64,
            input_dropout: 0.5, self_loops: true, straight_through: false}
          0.05: {rank: 2, epsilon: 0.01, structure_lr: 0.0001, lambda_sim: 0.1, lambda_fr: 0.03, hidden: 64,
            input_dropout: 0.5, self_loops: true, straight_through: false}
