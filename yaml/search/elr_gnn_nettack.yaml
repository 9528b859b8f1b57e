# The same for Figure 2. Validation nodes are not targets, so this rewards accuracy at large.
#   elrdgl tune yaml/search/elr_gnn_nettack.yaml --out yaml/settings/elr_gnn_nettack.yaml
include: elr_gnn_random.yaml
attacks:
  random: false
  nettack: {use: published_nettack, budgets: [5]}
