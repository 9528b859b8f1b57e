# ELR-GNN's settings for each graph of Table I. Each round of search overrides the one before it.
include: [elr_gnn_wide.yaml, elr_gnn_narrow.yaml, elr_gnn_dropout.yaml]
