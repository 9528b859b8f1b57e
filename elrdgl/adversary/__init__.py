"""Gradients over all pairs of nodes, which attacks and adversarial training share."""
