"""A NetworkX graph with a few labels in, predictions for every node out."""

import networkx as nx

import elrdgl

graph = nx.karate_club_graph()
known = {node: graph.nodes[node]["club"] for node in (0, 1, 3, 5, 23, 29, 32, 33)}
dataset = elrdgl.load(graph, labels=known, split={"train": 0.75, "val": 0.25})
print(dataset, *dataset.notes, sep="\n")

table = elrdgl.prediction_table(dataset, elrdgl.get_defense("elr_plus").fit(dataset))
truth = [graph.nodes[node]["club"] for node in table.node]
print(f"right: {100 * (table.label == truth).mean():.1f}%")
