title: Injected nodes, changed features and flipped labels, by an attacker who knows the defense and the labels
datasets:
  - {name: cora, use: cora, splits: [0, 1]}
  - {name: unseen, use: cora, splits: [0, 1], inductive: true}
seeds: [0]
attacks:
  poisoning by nodes:
    <<: &poisoning {datasets: [cora], splits: &costly {RUNG: [0], GRAND: [0], Soft Median: [0], ELR-GNN: [0]}}
    use: node_injection
    budgets: [0, 0.025]
    params: {knows_labels: true, effort: 0.3, degree: 20}
  poisoning by features:
    <<: *poisoning
    use: feature_flips
    budgets: [0, 0.05]
    params: {knows_labels: true, effort: 0.3}
  poisoning by labels:
    <<: *poisoning
    use: label_flips
    budgets: [0, 0.1]
    params: {knows_labels: true}
  evasion by nodes:
    <<: &evasion {datasets: [unseen], splits: *costly}
    use: node_injection
    budgets: [0, 0.025]
    params: {knows_labels: true, effort: 0.3, degree: 20, mode: evasion}
  evasion by features:
    <<: *evasion
    use: feature_flips
    budgets: [0, 0.05]
    params: {knows_labels: true, effort: 0.3, mode: evasion}
defenses:
  edge_free: {use: edge_free}
  GCN: {use: gcn}
  GNNGuard: {use: gnn_guard}
  RUNG: {use: rung}
  GRAND: {use: grand}
  Soft Median: {use: soft_median}
  ELR-GNN: {use: elr_gnn, params: {rank: 128}}  # a search for the rank would cost 30 s a fit
  ELR+: {use: elr_plus}
