# Mean accuracies quoted from Table II of "Efficient Low-Rank GNN Defense Against Structural Attacks".
published:
  source: the ELR-GNN paper's Table II
  accuracy:
    mettack:
      cora:
        GCN-SVD: {0.25: 49.7}
        Pro-GNN: {0.25: 69.7}
        ELR-GNN: {0.25: 76.7}
      citeseer:
        GCN-SVD: {0.25: 64.8}
        Pro-GNN: {0.25: 68.9}
        ELR-GNN: {0.25: 73.2}
      polblogs:
        GCN-SVD: {0.25: 52.0}
        Pro-GNN: {0.25: 63.1}
        ELR-GNN: {0.25: 76.7}
