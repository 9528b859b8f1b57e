title: "Figure 2: nettack, on the published graphs"
include: [parts/columns.yaml, parts/brief_pro_gnn.yaml]
attacks:
  nettack: {use: published_nettack, budgets: [1, 2, 3, 4, 5]}
