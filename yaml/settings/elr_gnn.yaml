# ELR-GNN's settings for Table I and Figure 2, chosen on validation accuracy within the space of
# yaml/search/elr_gnn.yaml. docs/reproduction.md says how many trials each graph had, and how the
# ranks for nettack were chosen on attacked validation nodes.
defenses:
  ELR-GNN:
    use: elr_gnn
    per_graph:
      cora:
        mettack:
          0: {rank: 192, epsilon: 0.0156, structure_lr: 0.175, lambda_sim: 0.000403, lambda_fr: 0.000293, hidden: 16, input_dropout: 0.5, self_loops: true, straight_through: false}
          0.05: {rank: 192, epsilon: 0.0044, structure_lr: 0.00448, lambda_sim: 2.75e-05, lambda_fr: 0.000235, hidden: 32, input_dropout: 0.5, self_loops: true, straight_through: false}
          0.1: {rank: 128, epsilon: 0.00373, structure_lr: 0.0687, lambda_sim: 4.64e-05, lambda_fr: 0.000121, hidden: 16, input_dropout: 0.5, self_loops: true, straight_through: false}
          0.15: {rank: 128, epsilon: 0.0073, structure_lr: 0.015, lambda_sim: 0.00011, lambda_fr: 0.0008, hidden: 16, input_dropout: 0.5, self_loops: true, straight_through: false}
          0.2: {rank: 64, epsilon: 0.00484, structure_lr: 0.00927, lambda_sim: 4.73e-05, lambda_fr: 0.0093, hidden: 64, dropout: 0.8, input_dropout: 0.7, self_loops: true, straight_through: false}
          0.25: {rank: 128, epsilon: 0.0073, structure_lr: 0.015, lambda_sim: 0.00011, lambda_fr: 0.0008, hidden: 16, input_dropout: 0.5, self_loops: true, straight_through: false}
        nettack:
          1: &cora {rank: 64, epsilon: 0.0087, structure_lr: 0.015, lambda_sim: 0.00011, lambda_fr: 0.0008, hidden: 16, input_dropout: 0.5, self_loops: true, straight_through: false}
          2: *cora
          3: *cora
          4: *cora
          5: *cora
      citeseer:
        mettack:
          0: {rank: 128, epsilon: 0.00251, structure_lr: 0.0262, lambda_sim: 2.96e-05, lambda_fr: 0.00273, hidden: 64, input_dropout: 0.5, self_loops: true, straight_through: false}
          0.05: {rank: 128, epsilon: 0.00309, structure_lr: 0.035, lambda_sim: 2.22e-06, lambda_fr: 0.000362, hidden: 64, input_dropout: 0.5, self_loops: true, straight_through: false}
          0.1: {rank: 64, epsilon: 0.01, structure_lr: 0.03, lambda_sim: 0.0001, lambda_fr: 0.002, hidden: 64, input_dropout: 0.5, self_loops: true, straight_through: false}
          0.15: {rank: 128, epsilon: 0.0051, structure_lr: 0.043, lambda_sim: 1.21e-05, lambda_fr: 0.00111, hidden: 64, input_dropout: 0.5, self_loops: true, straight_through: false}
          0.2: {rank: 128, epsilon: 0.00309, structure_lr: 0.035, lambda_sim: 2.22e-06, lambda_fr: 0.000362, hidden: 64, input_dropout: 0.5, self_loops: true, straight_through: false}
          0.25: {self_loops: true, straight_through: false, rank: 128, epsilon: 0.0051, structure_lr: 0.043, lambda_sim: 1.21e-05, lambda_fr: 0.00111, hidden: 64, dropout: 0.5, input_dropout: 0.7}
        nettack:
          1: &citeseer {rank: 32, epsilon: 0.0035, structure_lr: 0.043, lambda_sim: 1.21e-05, lambda_fr: 0.00111, hidden: 64, input_dropout: 0.5, self_loops: true, straight_through: false}
          2: *citeseer
          3: *citeseer
          4: *citeseer
          5: *citeseer
      polblogs:
        mettack:
          0: {rank: 10, epsilon: 0.02, structure_lr: 0.0001, lambda_sim: 0.1, lambda_fr: 0.03, hidden: 64, input_dropout: 0.5, self_loops: true, straight_through: false}
          0.05: {rank: 8, epsilon: 0.00271, structure_lr: 2.11e-05, lambda_sim: 0.103, lambda_fr: 0.131, hidden: 32, dropout: 0.8, input_dropout: 0, self_loops: false, straight_through: true}
          0.1: {rank: 19, epsilon: 0.155, structure_lr: 0.0018, lambda_sim: 0.0836, lambda_fr: 0.033, hidden: 32, input_dropout: 0, self_loops: false, straight_through: true}
          0.15: {rank: 19, epsilon: 0.0591, structure_lr: 0.000305, lambda_sim: 0.472, lambda_fr: 0.84, hidden: 64, input_dropout: 0.5, self_loops: false, straight_through: true}
          0.2: {rank: 16, epsilon: 0.0291, structure_lr: 9.24e-05, lambda_sim: 0.172, lambda_fr: 0.054, hidden: 64, input_dropout: 0.5, self_loops: false, straight_through: true}
          0.25: {rank: 12, epsilon: 0.059, structure_lr: 0.00014, lambda_sim: 0.044, lambda_fr: 0.76, hidden: 64, input_dropout: 0.5, self_loops: false, straight_through: true}
        nettack:
          1: &polblogs {rank: 17, epsilon: 0.067, structure_lr: 0.0001, lambda_sim: 0.15, lambda_fr: 1.9, hidden: 64, input_dropout: 0.5, self_loops: false, straight_through: true}
          2: *polblogs
          3: *polblogs
          4: *polblogs
          5: *polblogs
