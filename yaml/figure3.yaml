title: "Figure 3: random edges"
include: [parts/columns.yaml, parts/brief_pro_gnn.yaml]
attacks:
  random: {use: random, budgets: [0.2, 0.4, 0.6, 0.8, 1]}
defenses:
  ELR-GNN: {params: {rank: 64}, per_dataset: {polblogs: {rank: 17}}}
