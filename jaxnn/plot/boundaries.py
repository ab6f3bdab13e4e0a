"""Decision boundaries of networks with two inputs."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse

from jaxnn._data.columns import Columns
from jaxnn._data.tables import column_names
from jaxnn._engine.programs import map_rows
from jaxnn._numerics import Params, precision_of
from jaxnn.models.base import BaseModel
from jaxnn.networks._composite import Composite
from jaxnn.networks.combinators import Branch, Chain
from jaxnn.networks.graph import Graph
from jaxnn.networks.layers import Dense
from jaxnn.networks.network import Network
from jaxnn.networks.radial import Radial
from jaxnn.networks.wiring import Rescale
from jaxnn.plot._start import ModelLike, as_model, axes_or_new, plain

_GRID = 256
_MOST_CLASSES = 20
_POINT: dict[str, Any] = {"s": 24, "ec": "w", "lw": 0.5, "zorder": 3}
_UNIT: dict[str, Any] = {"color": "0.35", "linestyle": "--", "linewidth": 0.8, "gid": "unit"}


def decision_boundary(
    model: ModelLike,
    x: Any,
    y: Any = None,
    *,
    threshold: float | None = None,
    units: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Shade the class that a network gives to each point of the plane, around the data.

    Args:
        model: A model with two inputs, or a pair (net, params).
        x: Points, (rows, 2).
        y: Their labels, or one-hot rows.
        threshold: Where a single output changes class. By default 0.5 for a logsig or hardlim
            output, and 0 for tanh. For a linear one it is 0, as for a logit, unless the labels
            are two numbers and the outputs lie close to them: then it is midway.
        units: Dash the line Wp + b = 0 of each neuron that reads the inputs, and the circle at
            one width around each radial neuron.
        ax: The axes to draw on.
    """
    model = as_model(model)
    if (model.repair or model.net).in_size != 2 or model.net.is_dynamic:
        raise ValueError(f"This needs a static network of 2 inputs, got {model.net.outline()[0]}.")
    columns = model.columns or Columns.numeric(2)
    points = np.atleast_2d(columns.encode("x", x))
    labels = np.zeros(len(points), int) if y is None else np.asarray(y)
    if labels.shape[:1] != (len(points),):
        raise ValueError(
            f"y has shape {labels.shape}. Give a label for each of x's {len(points)} rows."
        )
    labels = labels.argmax(axis=1) if labels.size > len(labels) else labels.ravel()
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, 0.2 * (high - low), 1)
    across, up = np.linspace(low - margin, high + margin, _GRID).T

    scores = _scores(model, np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2))
    if scores.shape[1] == 1:
        level = _threshold(model, points, labels) if threshold is None else threshold
        scores = np.c_[level - scores, scores - level]
    classes = _classes(model, labels, scores.shape[1])
    colours = mpl.color_sequences["tab10" if len(classes) <= 10 else "tab20"]
    ax, scores = axes_or_new(ax, (4.8, 4.4)), scores.reshape(_GRID, _GRID, -1)
    for index in np.unique(scores.argmax(axis=2)):
        lead = scores[..., index] - np.delete(scores, index, axis=2).max(axis=2)
        ax.contourf(across, up, lead, [0, np.inf], colors=[colours[index]], alpha=0.2)
        if lead.min() < 0 < lead.max():
            ax.contour(across, up, lead, [0], colors="k", linewidths=1.2).set_gid("boundary")
    if units:
        net, params = model.as_network()
        _draw_units(ax, net, params, Rescale([0, 0]), (low + high) / 2, margin)
    for label, colour in zip(classes, ["k"] if y is None else colours, strict=False):
        if (here := labels == label).any():
            ax.scatter(points[here, 0], points[here, 1], color=colour, label=plain(label), **_POINT)
    names = columns.names or column_names(x) or ["p₁", "p₂"]
    ax.set(xlim=across[[0, -1]], ylim=up[[0, -1]], xlabel=plain(names[0]), ylabel=plain(names[1]))
    if y is not None:
        ax.legend(fontsize="small")
    return ax


def _scores(model: BaseModel, points: np.ndarray) -> np.ndarray:
    net, params = model.replace(input_scaling=None).as_network()
    scaled = points if model.input_scaling is None else model.input_scaling.on_host(points)
    with precision_of(params):
        return map_rows(lambda rows: net.apply(params, rows), scaled)


def _threshold(model: BaseModel, points: np.ndarray, labels: np.ndarray) -> float:
    if {f.range for f in model.as_network()[0].output_transfers} == {(0, 1)}:
        return 0.5
    if labels.dtype.kind not in "biuf" or len(values := np.unique(labels).astype(float)) != 2:
        return 0.0
    # A least-squares fit has the labels' mean, and stays near them; a logit does neither.
    error = (_scores(model, points)[:, 0] - labels) / np.ptp(values)
    return float(values.mean()) if abs(error.mean()) < 0.1 and error.std() < 0.55 else 0.0


def _classes(model: BaseModel, labels: np.ndarray, count: int) -> list[Any]:
    """The labels in the order of the outputs."""
    found = np.unique(labels).tolist()
    known = getattr(model, "classes", None)
    if known is None:
        known = range(count) if set(found) <= set(range(count)) else found
    classes = list(dict.fromkeys([*known, *found]))
    if max(count, len(classes)) > _MOST_CLASSES:
        raise ValueError(f"At most {_MOST_CLASSES} classes can be told apart. Is y continuous?")
    return classes


def _draw_units(
    ax: Axes, net: Network, params: Params, scale: Rescale, middle: np.ndarray, extent: np.ndarray
) -> Rescale | None:
    """Draw the neurons that read `scale(p)`. Returns the scale after `net`, if it only scales."""
    if isinstance(net, Rescale):
        return Rescale(
            scale.offset, np.multiply(scale.gain, net.gain), net.on_host(np.array(scale.shift))
        )
    if isinstance(net, Composite):
        for block, share in zip(net.blocks, net.split_params(params), strict=True):
            after = _draw_units(ax, block, share, scale, middle, extent)
            if isinstance(net, Chain):
                if after is None:
                    return None
                scale = after
        return None if isinstance(net, Branch) else scale
    if isinstance(net, Radial) and all(scale.gain):
        for centre, width in zip(params["centre"], params["width"], strict=True):
            across, up = 2 * abs(width / np.array(scale.gain))
            place = tuple(scale.inverse().on_host(centre))
            ax.add_patch(Ellipse(place, across, up, fill=False, **_UNIT))
    for weight, bias in _first_neurons(net, params):
        # In units of the plot's extent, so that the two points differ however large p is.
        normal, n = weight * scale.gain * extent, weight @ scale.on_host(middle) + bias
        if normal.any():
            foot = middle - extent * n * normal / (normal @ normal)
            along = extent * normal[::-1] * [1, -1] / np.linalg.norm(normal)
            ax.axline(tuple(foot), tuple(foot + along), **_UNIT)
    return None


def _first_neurons(net: Network, params: Params) -> list[tuple[np.ndarray, float]]:
    if isinstance(net, Dense):
        return list(zip(params["weight"], params.get("bias", np.zeros(net.out_size)), strict=True))
    if not isinstance(net, Graph) or net.propagation is not None:
        return []
    graph, thresholds = net.topology, params.get("threshold", np.zeros(len(net.units)))
    return [
        (np.bincount(graph.source[edges], params["weight"][edges], 2), -threshold)
        for edges, threshold in zip(graph.incoming[2:], thresholds, strict=True)
        if (graph.source[edges] < 2).all()
    ]
