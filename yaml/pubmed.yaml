title: PubMed under the published mettack graphs
datasets: [pubmed]
seeds: [0, 1, 2, 3, 4]
attacks:
  mettack: {use: published_mettack, budgets: [0, 0.05, 0.15, 0.25]}
defenses:
  edge_free: {use: edge_free}
  MLP: {use: mlp}
  GCN: {use: gcn}
  GCN-Jaccard: {use: gcn_jaccard}
  ELR-GNN: {use: elr_gnn, params: {rank: 64}, seeds: [0, 1, 2]}
  ELR+: {use: elr_plus}
