title: ELR+ and its ablation
seeds: [0]
datasets: [cora, citeseer, polblogs, {name: cora drawn, use: cora, splits: [0, 1]}]
attacks:
  mettack: {use: published_mettack, budgets: [0, 0.25], datasets: &published [cora, citeseer, polblogs]}
  nettack: {use: published_nettack, budgets: [5], datasets: *published}
  poisoning:
    use: worst_case
    budgets: [0, 0.15]
    params: {knows_labels: true, effort: 0.5}
    datasets: [cora drawn]
defenses:
  ELR+: {use: elr_plus}
  teacher alone: {like: ELR+, params: {reach: 100}}
  reach 1.5: {like: ELR+, params: {reach: 1.5}}
  student alone: {like: ELR+, params: {reach: 0.01}}
  no trust: {like: ELR+, params: {use_trust: false}}
  start with the edges: {like: ELR+, params: {start_without_edges: false}}
  no self-training: {like: ELR+, params: {self_training: 0}}
  no network: {like: ELR+, params: {use_network: false}}
