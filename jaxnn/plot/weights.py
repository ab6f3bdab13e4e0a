"""Hinton diagrams."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator

from jaxnn._checks import finite_array, whole_number
from jaxnn._data.tables import column_names
from jaxnn.models.base import BaseModel
from jaxnn.networks.graph import Graph
from jaxnn.networks.layers import Dense
from jaxnn.networks.network import Network
from jaxnn.plot._start import as_model, axes_or_new, plain, primitives_with_params

MAX_SQUARES = 250_000
_MOST_NAMES = 40
_CORNERS = np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]]) / 2


def hinton(weights: Any, *, layer: int = 0, ax: Axes | None = None) -> Axes:
    """A square for each weight: white if positive, black if negative, its area the magnitude.

    Args:
        weights: A matrix or a data frame, or else a model or a pair (net, params). A graph shows
            its square matrix, with the sources as rows. A layer shows W, and b as a last column.
        layer: Which of a network's layers and graphs to show. An ensemble shows its first member.
        ax: The axes to draw on.
    """
    matrix, rows, columns, titles = _labelled(weights, whole_number("layer", layer, 0))
    if (count := np.count_nonzero(matrix)) > MAX_SQUARES:
        raise ValueError(
            f"{count:,} weights pass the limit of {MAX_SQUARES:,}. Plot a part of them."
        )
    values, places = matrix[matrix != 0], np.argwhere(matrix)[:, ::-1]
    sides = 0.92 * np.sqrt(abs(values) / abs(values).max(initial=0))
    squares = places[:, None] + sides[:, None, None] * _CORNERS
    ax, (height, width) = axes_or_new(ax, (4.8, 4.4)), matrix.shape
    ax.add_collection(PolyCollection(list(squares), facecolors=np.outer(values > 0, [1.0] * 3)))
    ax.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5), aspect="equal", facecolor="0.6")
    for axis, names, title in zip((ax.yaxis, ax.xaxis), (rows, columns), titles, strict=True):
        axis.set_label_text(title)
        if len(names) <= _MOST_NAMES:
            axis.set_ticks(range(len(names)), [plain(name) for name in names])
        else:
            axis.set_major_locator(MaxNLocator(integer=True))
    if len(columns) <= _MOST_NAMES and sum(len(str(name)) + 1 for name in columns) > 45:
        ax.tick_params("x", labelrotation=90)
    return ax


def _labelled(weights: Any, layer: int) -> tuple[np.ndarray, Any, Any, tuple[str, str]]:
    """The matrix, the names of its rows and of its columns, and what each axis stands for."""
    head = weights[0] if isinstance(weights, tuple | list) and weights else weights
    if not isinstance(head, BaseModel | Network):
        matrix = np.atleast_2d(finite_array("weights", weights))
        if matrix.ndim != 2:
            raise ValueError(f"weights has shape {matrix.shape}. Pass one matrix.")
        if names := column_names(weights):
            return matrix, getattr(weights, "index", range(len(matrix))), names, ("", "")
        return matrix, range(len(matrix)), range(matrix.shape[1]), ("", "")
    model = as_model(weights)
    blocks = primitives_with_params(model.net, model.params)
    layers = [(block, params) for block, params in blocks if isinstance(block, Dense | Graph)]
    if layer >= len(layers):
        raise ValueError(
            f"layer={layer}, but this network has {len(layers)} layers, counted from 0."
        )
    block, params = layers[layer]
    if isinstance(block, Graph):
        return block.to_matrix(params), block.neurons, block.neurons, ("source", "target")
    matrix = np.column_stack([params[name] for name in ("weight", "bias") if name in params])
    inputs = [*range(block.in_size), "b"][: matrix.shape[1]]
    return matrix, range(block.out_size), inputs, ("neuron", "input")
