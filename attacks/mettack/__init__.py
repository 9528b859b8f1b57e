"""Mettack: Adversarial Attacks on Graph Neural Networks via Meta Learning."""

from attacks.mettack.attack import Mettack

__all__ = ["Mettack"]
