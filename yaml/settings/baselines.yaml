# Found on validation accuracy by: elrdgl tune yaml/search/baselines.yaml
defenses:
  GCN-Jaccard:
    use: gcn_jaccard
    per_dataset:
      cora: {threshold: 0.03}
      citeseer: {threshold: 0.04}
  GCN-SVD:
    use: gcn_svd
    per_dataset:
      cora: {rank: 50}
      citeseer: {rank: 10}
      polblogs: {rank: 100}
  SimP-GCN:
    use: simp_gcn
    per_dataset:
      cora: {gate_bias: -1.0, lambda_ssl: 5.0}
      citeseer: {gate_bias: 0, lambda_ssl: 1}
      polblogs: {gate_bias: -1.0, lambda_ssl: 5.0}
  E-GNN:
    use: elastic_gnn
    per_dataset:
      cora: {steps: 5, lambda_1: 0, lambda_2: 9}
      citeseer: {steps: 5, lambda_1: 3.0, lambda_2: 3.0}
      polblogs: {steps: 5, lambda_1: 3.0, lambda_2: 3.0}
