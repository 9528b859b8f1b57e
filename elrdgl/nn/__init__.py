"""GraphConv models, and the one protocol by which every defense is trained."""
