title: The worst case, for an attacker who knows the defense and the labels
include: [settings/gcn_jaccard.yaml, settings/gcn_svd.yaml]
datasets: [cora, citeseer]
seeds: [0, 1, 2, 3, 4]
attacks:
  mettack: {use: published_mettack, budgets: &budgets [0, 0.05, 0.15]}
  # Half the usual effort: about an hour and a half of one core in all.
  poisoning: {use: worst_case, budgets: *budgets, params: {knows_labels: true, effort: 0.5}}
  evasion: {use: worst_case, budgets: *budgets, params: {knows_labels: true, effort: 0.5, mode: evasion}}
defenses:
  edge_free: {use: edge_free}
  GCN: {use: gcn}
  GCN-Jaccard: {use: gcn_jaccard}
  GCN-SVD: {use: gcn_svd}
  GNNGuard: {use: gnn_guard}
  ELR-GNN: {use: elr_gnn, params: {rank: 64}}
