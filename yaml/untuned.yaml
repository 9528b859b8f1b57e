title: ELR-GNN with no settings, against those that were searched for each graph
include: [parts/benchmark.yaml, settings/elr_gnn.yaml]
timing: true
attacks:
  mettack: {use: published_mettack, budgets: [0, 0.05, 0.1, 0.15, 0.2, 0.25]}
defenses:
  no settings: {use: elr_gnn}
  fixed defaults: {use: elr_gnn, params: {rank: 64}, per_dataset: {polblogs: {rank: 17}}}
