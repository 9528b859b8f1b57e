# An exact Pro-GNN fit takes an eigendecomposition per epoch: about 20 minutes on Cora, and about
# two days of one core for these columns. Use --only or --scheduler, or include parts/brief_pro_gnn.yaml.
title: Table I with both Pro-GNNs
include: [table1.yaml, settings/pro_gnn.yaml]
