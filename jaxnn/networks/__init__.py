"""Networks: the protocol, the primitive blocks, and the recipes that assemble them."""

from jaxnn.networks.graph import Graph
from jaxnn.networks.radial import Radial
from jaxnn.networks.recipes import perceptron, rbf

__all__ = ["Graph", "Radial", "perceptron", "rbf"]
