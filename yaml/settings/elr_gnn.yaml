# ELR-GNN's settings for each graph of Table I: the wide search's, then the narrow one's.
include: [elr_gnn_wide.yaml, elr_gnn_narrow.yaml]
