title: ELR+ beside the methods of Figure 2, at 5 flips
include: figure2.yaml
attacks:
  nettack: {budgets: [5]}
defenses:
  GNNGuard: {use: gnn_guard}
  ELR+: {use: elr_plus}
