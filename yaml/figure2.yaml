title: "Figure 2: nettack, on the published graphs"
include: [columns.yaml, settings/elr_gnn_nettack.yaml]
attacks:
  nettack: {use: published_nettack, budgets: [1, 2, 3, 4, 5]}
