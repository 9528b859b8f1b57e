# Found on validation accuracy by: elrdgl tune yaml/search/elr_gnn_dropout.yaml
defenses:
  ELR-GNN:
    use: elr_gnn
    per_graph:
      citeseer:
        mettack:
          0.25: {rank: 128, epsilon: 0.0051, structure_lr: 0.043, lambda_sim: 1.21e-05, lambda_fr: 0.00111,
            hidden: 64, dropout: 0.5, input_dropout: 0.7}
