# One setting per dataset for the baselines whose papers search for theirs.
#   elrdgl tune yaml/search/baselines.yaml --out yaml/settings/baselines.yaml
include: ../benchmark.yaml
seeds: [100]
attacks:
  mettack: {use: published_mettack, budgets: [0, 0.25]}
defenses:
  GCN-Jaccard: {use: gcn_jaccard}
  GCN-SVD: {use: gcn_svd}
  SimP-GCN: {use: simp_gcn}
  E-GNN: {use: elastic_gnn}
search:
  trials: 8
  finalists: 2
  repeats: 1
  spaces:
    GCN-Jaccard:
      params: {threshold: [0.01, 0.02, 0.03, 0.04, 0.05]}
    GCN-SVD:
      params: {rank: [5, 10, 15, 50, 100]}
    SimP-GCN:
      params: {gate_bias: [-2, -1, 0, 2], lambda_ssl: [1, 5, 50]}
    E-GNN:
      params: {steps: [3, 5, 10], lambda_1: [0, 3, 9], lambda_2: [3, 9]}
