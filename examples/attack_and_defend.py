"""Load, attack, fit, predict, save and load."""

import elrdgl

clean = elrdgl.load("synthetic")
poisoned = clean.perturbed(elrdgl.get_attack("mettack").perturb(clean, 0.03))

for name in ("gcn", "elr_plus"):
    fitted = elrdgl.get_defense(name).fit(poisoned)
    print(f"{name}: {poisoned.accuracy(fitted.predictions):.1f}%")

fitted.save("model.npz")
fitted = elrdgl.Fitted.load("model.npz")
print(elrdgl.prediction_table(poisoned, fitted).head())
print(elrdgl.edge_table(poisoned, fitted).head())  # the least trusted edges
