# Pro-GNN with 25 eigendecompositions, not 1,000: twenty epochs of its authors' are one here, with rates twenty
# times as high, and every second one has the nuclear step. PolBlogs has no features to be smooth in.
defenses:
  Pro-GNN (approximate):
    use: pro_gnn
    params: {epochs: 50, structure_lr: 0.2, lr: 0.01, nuclear_every: 2}
    per_dataset:
      citeseer: {lambda_smooth: 1e-4}
      polblogs: {alpha: 1e-4, beta: 5, gamma: 10, lambda_smooth: 0}
