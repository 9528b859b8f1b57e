# Found on validation accuracy by: elrdgl tune yaml/search/leaderboard.yaml
defenses:
  MLP:
    use: mlp
    per_dataset:
      cora-1: {hidden: 64, weight_decay: 0.0155}
      cora-2: {hidden: 64, weight_decay: 0.000403}
      cora-3: {hidden: 16, weight_decay: 0.00257}
      citeseer-1: {hidden: 16, weight_decay: 0.00885}
      citeseer-2: {hidden: 16, weight_decay: 0.00168}
      citeseer-3: {hidden: 64, weight_decay: 0.0165}
  GCN:
    use: gcn
    per_dataset:
      cora-1: {hidden: 16, weight_decay: 0.00282}
      cora-2: {hidden: 16, weight_decay: 0.00328}
      cora-3: {hidden: 16, weight_decay: 0.00257}
      citeseer-1: {hidden: 64, weight_decay: 0.00495}
      citeseer-2: {hidden: 16, weight_decay: 0.0103}
      citeseer-3: {hidden: 16, weight_decay: 0.0005}
      polblogs-1: {hidden: 64, weight_decay: 0.000356}
      polblogs-2: {hidden: 64, weight_decay: 0.00131}
      polblogs-3: {hidden: 64, weight_decay: 0.000618}
  GAT:
    use: gat
    per_dataset:
      cora-1: {lr: 0.01, weight_decay: 0.00245}
      cora-2: {lr: 0.01, weight_decay: 0.0005}
      cora-3: {lr: 0.005, weight_decay: 0.0166}
      citeseer-1: {lr: 0.01, weight_decay: 0.00495}
      citeseer-2: {lr: 0.01, weight_decay: 0.0005}
      citeseer-3: {lr: 0.005, weight_decay: 0.0195}
      polblogs-1: {lr: 0.01, weight_decay: 0.000356}
      polblogs-2: {lr: 0.01, weight_decay: 0.0005}
      polblogs-3: {lr: 0.01, weight_decay: 0.0005}
  RGCN:
    use: rgcn
    per_dataset:
      cora-1: {hidden: 32, dropout: 0.6}
      cora-2: {hidden: 32, dropout: 0.6}
      cora-3: {hidden: 32, dropout: 0.6}
      citeseer-1: {hidden: 32, dropout: 0.3}
      citeseer-2: {hidden: 32, dropout: 0.6}
      citeseer-3: {hidden: 32, dropout: 0.6}
      polblogs-1: {hidden: 32, dropout: 0.6}
      polblogs-2: {hidden: 32, dropout: 0.6}
      polblogs-3: {hidden: 32, dropout: 0.3}
  GCN-Jaccard:
    use: gcn_jaccard
    per_dataset:
      cora-1: {threshold: 0.0508}
      cora-2: {threshold: 0.041}
      cora-3: {threshold: 0.0569}
      citeseer-1: {threshold: 0.0515}
      citeseer-2: {threshold: 0.0585}
      citeseer-3: {threshold: 0.0431}
  GCN-SVD:
    use: gcn_svd
    per_dataset:
      cora-1: {rank: 27}
      cora-2: {rank: 27}
      cora-3: {rank: 5}
      citeseer-1: {rank: 6}
      citeseer-2: {rank: 50}
      citeseer-3: {rank: 17}
      polblogs-1: {rank: 185}
      polblogs-2: {rank: 5}
      polblogs-3: {rank: 5}
  SimP-GCN:
    use: simp_gcn
    per_dataset:
      cora-1: {gate_bias: -1.0, lambda_ssl: 5.0}
      cora-2: {gate_bias: -1.0, lambda_ssl: 5.0}
      cora-3: {gate_bias: -2, lambda_ssl: 5}
      citeseer-1: {gate_bias: -1.0, lambda_ssl: 5.0}
      citeseer-2: {gate_bias: -1, lambda_ssl: 1}
      citeseer-3: {gate_bias: -2, lambda_ssl: 1}
      polblogs-1: {gate_bias: 2, lambda_ssl: 1}
      polblogs-2: {gate_bias: -1.0, lambda_ssl: 5.0}
      polblogs-3: {gate_bias: 0, lambda_ssl: 1}
  E-GNN:
    use: elastic_gnn
    per_dataset:
      cora-1: {steps: 10, lambda_1: 9, lambda_2: 3}
      cora-2: {steps: 10, lambda_1: 9, lambda_2: 9}
      cora-3: {steps: 5, lambda_1: 3.0, lambda_2: 3.0}
      citeseer-1: {steps: 10, lambda_1: 3, lambda_2: 9}
      citeseer-2: {steps: 5, lambda_1: 3.0, lambda_2: 3.0}
      citeseer-3: {steps: 10, lambda_1: 0, lambda_2: 3}
      polblogs-1: {steps: 3, lambda_1: 3, lambda_2: 9}
      polblogs-2: {steps: 10, lambda_1: 9, lambda_2: 9}
      polblogs-3: {steps: 5, lambda_1: 3.0, lambda_2: 3.0}
  GNNGuard:
    use: gnn_guard
    per_dataset:
      cora-1: {threshold: 0.106}
      cora-2: {threshold: 0.1}
      cora-3: {threshold: 0.1}
      citeseer-1: {threshold: 0.186}
      citeseer-2: {threshold: 0.0283}
      citeseer-3: {threshold: 0.136}
  ELR-GNN:
    use: elr_gnn
    per_dataset:
      cora-1: {rank: 64, lambda_fr: 0.002}
      cora-2: {rank: 126, lambda_fr: 0.00204}
      cora-3: {rank: 118, lambda_fr: 0.0012}
      citeseer-1: {rank: 37, lambda_fr: 0.00271}
      citeseer-2: {rank: 108, lambda_fr: 0.00225}
      citeseer-3: {rank: 128, lambda_fr: 0.00158}
      polblogs-1: {rank: 15, lambda_fr: 1.75}
      polblogs-2: {rank: 20, lambda_fr: 0.546}
      polblogs-3: {rank: 15, lambda_fr: 0.721}
  ELR+:
    use: elr_plus
    per_dataset:
      cora-1: {rank: 128, self_training: 2}
      cora-2: {rank: 256, self_training: 3}
      cora-3: {rank: 256, self_training: 2}
      citeseer-1: {rank: 256, self_training: 2}
      citeseer-2: {rank: 256, self_training: 2}
      citeseer-3: {rank: 512, self_training: 1}
      polblogs-1: {rank: 256, self_training: 2}
      polblogs-2: {rank: 512, self_training: 1}
      polblogs-3: {rank: 256, self_training: 2}
