title: Attacks that know the defense
include: [settings/baselines.yaml]
datasets: [cora, citeseer]
seeds: [0, 1, 2, 3, 4]
attacks:
  mettack: {use: published_mettack, budgets: &budgets [0, 0.05, 0.15]}
  poisoning: {use: adaptive, budgets: *budgets}
  # The same gradient as for evasion, with the victim then trained on the result.
  poisoning without meta: {use: adaptive, budgets: *budgets, params: {meta: false}}
  evasion: {use: adaptive, budgets: *budgets, params: {mode: evasion}}
defenses:
  SimP-GCN: false
  E-GNN: false
  MLP: {use: mlp}
  GCN: {use: gcn}
  GCN-Jaccard: {use: gcn_jaccard}
  GCN-SVD: {use: gcn_svd}
  GNNGuard: {use: gnn_guard}
  ELR-GNN: {use: elr_gnn}
  ELR+: {use: elr_plus}
