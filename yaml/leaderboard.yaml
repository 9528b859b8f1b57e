title: The leaderboard, with every defense at its defaults
seeds: [0]
datasets:
  - {name: cora published, use: cora}
  - {name: citeseer published, use: citeseer}
  - {name: polblogs published, use: polblogs}
  - {name: cora, use: cora, splits: &five [0, 1, 2, 3, 4]}
  - {name: citeseer, use: citeseer, splits: *five}
  - {name: polblogs, use: polblogs, splits: *five}
  - {name: cora unseen, use: cora, splits: *five, inductive: true}
  - {name: citeseer unseen, use: citeseer, splits: *five, inductive: true}
attacks:
  # Made against a GCN, and met by every defense.
  mettack:
    use: published_mettack
    budgets: [0, 0.25]
    datasets: [cora published, citeseer published, polblogs published]
  # White-box, by an attacker who knows the test labels.
  poisoning:
    use: worst_case
    budgets: &budgets [0, 0.05, 0.15]
    params: {knows_labels: true, effort: 0.5}
    datasets: [cora, citeseer, polblogs]
    defenses: [edge_free, GCN, ELR+]
    splits: {GCN: &one [0]}
  evasion:
    use: worst_case
    budgets: *budgets
    params: {knows_labels: true, effort: 0.5, mode: evasion}
    datasets: &unseen [cora unseen, citeseer unseen]
    defenses: [edge_free, GCN, RUNG, ELR+]
    splits: {RUNG: *one}
  # The rivals cost up to fifty times as much to attack. Less effort can only flatter them.
  brief poisoning:
    use: worst_case
    budgets: [0, 0.15]
    params: {knows_labels: true, effort: 0.15}
    datasets: [cora, citeseer]
    defenses: [RUNG, Soft Median, GRAND, GPR-GNN, GNNGuard, ELR-GNN]
    splits: {RUNG: *one, Soft Median: *one, GRAND: *one, GPR-GNN: *one, GNNGuard: *one, ELR-GNN: *one}
  brief evasion:
    use: worst_case
    budgets: *budgets
    params: {knows_labels: true, effort: 0.15, mode: evasion}
    datasets: *unseen
    defenses: [Soft Median, GRAND, GPR-GNN, GNNGuard, ELR-GNN]
    splits: {Soft Median: *one, GRAND: *one, GPR-GNN: *one, GNNGuard: *one, ELR-GNN: *one}
defenses:
  edge_free: {use: edge_free}
  MLP: {use: mlp}
  GCN: {use: gcn}
  GAT: {use: gat}
  SAGE: {use: sage}
  APPNP: {use: appnp}
  RGCN: {use: rgcn}
  GCN-Jaccard: {use: gcn_jaccard}
  GCN-SVD: {use: gcn_svd}
  SimP-GCN: {use: simp_gcn}
  E-GNN: {use: elastic_gnn}
  Pro-GNN (approximate): {use: pro_gnn, params: &brief {epochs: 50, structure_lr: 0.2, lr: 0.01, nuclear_every: 2}}
  Pro-GNN-fs (approximate): {use: pro_gnn_fs, params: *brief}
  Adversarial training: {use: adversarial_training}
  GARNET: {use: garnet}
  GNNGuard: {use: gnn_guard}
  GRAND: {use: grand}
  Soft Median: {use: soft_median}
  RUNG: {use: rung}
  GPR-GNN: {use: gpr_gnn_adversarial}
  ELR-GNN: {use: elr_gnn}
  ELR+: {use: elr_plus}
