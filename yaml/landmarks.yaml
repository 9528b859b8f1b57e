title: ELR-GNN, exact and with landmarks
datasets: [cora, pubmed]
seeds: [0, 1, 2]
timing: true
attacks:
  mettack: {use: published_mettack, budgets: [0.25]}
defenses:
  exact: {use: elr_gnn, params: {rank: 64}}
  256 landmarks: {like: exact, params: {landmarks: 256}}
  16 landmarks: {like: exact, params: {landmarks: 16}}
