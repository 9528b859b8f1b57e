"""New nodes, with edges and features."""

from attacks.injection.attack import NodeInjection

__all__ = ["NodeInjection"]
