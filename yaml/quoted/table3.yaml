# Mean accuracies quoted from Table III of "Efficient Low-Rank GNN Defense Against Structural Attacks".
published:
  source: the ELR-GNN paper's Table III
  accuracy:
    mettack:
      polblogs:
        GCN: {0: 95.6, 0.05: 73.0, 0.1: 70.7, 0.15: 64.9, 0.2: 51.2, 0.25: 49.2}
        ELR-GNN: {0: 95.9, 0.05: 94.5, 0.1: 88.2, 0.15: 80.4, 0.2: 77.5, 0.25: 76.7}
        no L_Sim: {0: 95.8, 0.05: 93.7, 0.1: 88.1, 0.15: 53.5, 0.2: 67.5, 0.25: 52.2}
        no L_Fr: {0: 95.8, 0.05: 94.1, 0.1: 88.1, 0.15: 75.4, 0.2: 66.7, 0.25: 67.1}
        epsilon 0: {0: 95.7, 0.05: 93.4, 0.1: 87.8, 0.15: 76.8, 0.2: 75.6, 0.25: 75.9}
        random init: {0: 50.5, 0.05: 51.6, 0.1: 51.3, 0.15: 74.0, 0.2: 49.2, 0.25: 50.2}
        joint update: {0: 95.6, 0.05: 93.2, 0.1: 88.4, 0.15: 76.9, 0.2: 66.7, 0.25: 72.9}
