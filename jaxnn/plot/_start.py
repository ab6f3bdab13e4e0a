"""What every picture starts from: a model, axes and labels."""

from typing import TypeAlias

import jax
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from jaxnn._numerics import Params
from jaxnn.models.base import BaseModel
from jaxnn.models.model import Model
from jaxnn.networks._composite import Composite
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.network import Network

ModelLike: TypeAlias = BaseModel | tuple[Network, Params]


def as_model(model: ModelLike) -> BaseModel:
    """A `Model`, from one or from a pair (net, params)."""
    if isinstance(model, tuple | list) and len(model) == 2 and isinstance(model[0], Network):
        return Model(*model)
    if not isinstance(model, BaseModel):
        raise TypeError(f"Pass a model or a pair (net, params), got {type(model).__name__}.")
    return model


def primitives_with_params(net: Network, params: Params) -> list[tuple[Network, Params]]:
    """Each primitive of `net`, with its own parameters as NumPy arrays.

    An ensemble is represented by its first member.
    """
    if isinstance(net, Ensemble):
        return primitives_with_params(net.member, jax.tree.map(lambda leaf: leaf[0], params))
    if not isinstance(net, Composite):
        return [(net, jax.tree.map(np.asarray, params))]
    shares = zip(net.blocks, net.split_params(params), strict=True)
    return [pair for block, share in shares for pair in primitives_with_params(block, share)]


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    """The caller's axes, or those of a new figure of `size` inches."""
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def plain(name: object) -> str:
    """A caller's name as a label that matplotlib neither reads as mathematics nor hides."""
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
