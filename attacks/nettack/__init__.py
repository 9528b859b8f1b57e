"""Nettack: Adversarial Attacks on Neural Networks for Graph Data."""

from attacks.nettack.attack import Nettack

__all__ = ["Nettack"]
