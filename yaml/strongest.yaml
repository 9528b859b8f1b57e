title: ELR+ and the paper's methods, at the ends of Figures 2 and 3
include: [columns.yaml]
attacks:
  nettack: {use: published_nettack, budgets: [5]}
  random: {use: random, budgets: [1]}
defenses:
  GNNGuard: {use: gnn_guard}
  ELR+: {use: elr_plus}
