title: Injected nodes, changed features and flipped labels, by an attacker who knows the defense and the labels
# Sized for half an hour of one core. For firmer figures, add splits and seeds, and raise the effort.
datasets:
  - {name: cora, use: cora, splits: [0]}
  - {name: unseen, use: cora, splits: [0], inductive: true}
seeds: [0]
attacks:
  poisoning by nodes: &nodes
    use: node_injection
    budgets: [0, 0.025]
    datasets: [cora]
    defenses: &cheap [edge_free, GCN, GNNGuard, RUNG, ELR+]
    params: &injection {knows_labels: true, effort: 0.3, degree: 20}
  poisoning by features: &features
    use: feature_flips
    budgets: [0, 0.05]
    datasets: [cora]
    defenses: *cheap
    params: &flips {knows_labels: true, effort: 0.3}
  poisoning by labels:
    use: label_flips
    budgets: [0, 0.1]
    datasets: [cora]
    params: {knows_labels: true}
  evasion by nodes:
    <<: *nodes
    datasets: [unseen]
    params: {<<: *injection, mode: evasion}
  evasion by features:
    use: feature_flips
    budgets: [0, 0.05]
    datasets: [unseen]
    params: {<<: *flips, mode: evasion}
  # For the costly defenses: not through their own training, and without HAO.
  brief poisoning by nodes:
    <<: *nodes
    defenses: &costly [GRAND, Soft Median, ELR-GNN]
    params: {<<: *injection, meta: false, hao: false}
  brief poisoning by features:
    <<: *features
    defenses: *costly
    params: {<<: *flips, meta: false}
  brief evasion by nodes:
    <<: *nodes
    datasets: [unseen]
    defenses: *costly
    params: {<<: *injection, mode: evasion, hao: false}
defenses:
  edge_free: {use: edge_free}
  GCN: {use: gcn}
  GNNGuard: {use: gnn_guard}
  RUNG: {use: rung}
  GRAND: {use: grand}
  Soft Median: {use: soft_median}
  ELR-GNN: {use: elr_gnn, params: {rank: 128}}  # a search for the rank would cost 30 s a fit
  ELR+: {use: elr_plus}
