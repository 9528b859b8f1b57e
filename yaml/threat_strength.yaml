title: New nodes, changed features and flipped labels against a GCN, with default settings
datasets: [cora]
seeds: [0, 1, 2, 3, 4]
attacks:
  random nodes: {use: node_injection, budgets: &nodes [0, 0.025], params: {<<: &evasion {mode: evasion, knows_labels: true}, degree: 20, method: random}}
  tdgia: {use: node_injection, budgets: *nodes, params: {<<: *evasion, degree: 20, rewire: false}}
  nodes with hao: {use: node_injection, budgets: *nodes, params: {<<: *evasion, degree: 20, hao: true}}
  nodes: {use: node_injection, budgets: *nodes, params: {<<: *evasion, degree: 20}}
  poisoning by nodes: {use: node_injection, budgets: *nodes, params: {knows_labels: true, degree: 20}}
  features: {use: feature_flips, budgets: [0, 0.05], params: *evasion}
  poisoning by features: {use: feature_flips, budgets: [0, 0.05], params: {knows_labels: true}}
  labels: {use: label_flips, budgets: [0, 0.1], params: {knows_labels: true}}
  with validation labels: {use: label_flips, budgets: [0, 0.1], params: {knows_labels: true, validation: true}}
defenses:
  GCN: {use: gcn}
