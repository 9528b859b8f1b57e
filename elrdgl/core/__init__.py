"""The core types. Data flows: dataset, attacker's view, perturbation, defender's view, fit."""
