"""Rules for starting weights. Pass one to `net.init`, or several to `train_many`."""

from jaxnn.initializers.fan_scaled import glorot, he, lecun, orthogonal
from jaxnn.initializers.fixed_scale import LITERATURE, nielsen, normal, uniform
from jaxnn.initializers.initializer import Claims, Initializer, Layer
from jaxnn.initializers.layer_aware import lsuv, nguyen_widrow, spectral_radius
from jaxnn.initializers.own import custom

__all__ = [
    "LITERATURE",
    "Claims",
    "Initializer",
    "Layer",
    "custom",
    "glorot",
    "he",
    "lecun",
    "lsuv",
    "nguyen_widrow",
    "nielsen",
    "normal",
    "orthogonal",
    "spectral_radius",
    "uniform",
]
