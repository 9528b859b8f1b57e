title: ELR+ beside the methods of Figure 3, at 100%
include: figure3.yaml
attacks:
  random: {budgets: [1]}
defenses:
  GNNGuard: {use: gnn_guard}
  ELR+: {use: elr_plus}
