"""Network diagrams: neuron by neuron where that is possible, and otherwise block by block."""

import itertools
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import FancyArrowPatch
from matplotlib.transforms import Affine2D

from jaxnn._engine.topology import split_by
from jaxnn._numerics import Params
from jaxnn.networks.combinators import in_series
from jaxnn.networks.graph import Graph
from jaxnn.networks.layers import Dense
from jaxnn.networks.network import Network
from jaxnn.networks.radial import Radial
from jaxnn.plot._block_diagrams import draw_blocks
from jaxnn.plot._start import ModelLike, as_model, axes_or_new, plain, primitives_with_params

MAX_DRAWN_EDGES = 1000
_MOST_IN_A_LAYER = 12
_FILLS = {"input": "0.92", "hidden": "white", "output": "#fdf0d5"}


def network(model: ModelLike | Network, *, blocks: bool = False, ax: Axes | None = None) -> Axes:
    """Draw a network. With parameters, positive weights are blue and negative ones red.

    Layered networks and graphs are drawn neuron by neuron, and all others as block diagrams.

    Args:
        model: A network, a model, or a pair (net, params).
        blocks: Draw a block diagram in any case.
        ax: The axes to draw on.
    """
    if isinstance(model, Network):
        net, params = model, None
    else:
        model = as_model(model)
        net, params = model.net, model.params
    parts = in_series(net)
    is_graph = len(parts) == 1 and isinstance(parts[0], Graph)
    if blocks or not (is_graph or (parts and all(isinstance(p, Dense | Radial) for p in parts))):
        return draw_blocks(net, ax)
    shares: list[Params] = [None] * len(parts)
    if params is not None:
        shares = [share for _, share in primitives_with_params(net, params) if share]
    ax = _draw_graph(parts[0], shares[0], ax) if is_graph else _draw_layers(parts, shares, ax)
    ax.set_axis_off()
    return ax


def _draw_layers(layers: list[Any], params: list[Params], ax: Axes | None) -> Axes:
    sizes = [layers[0].in_size, *(layer.out_size for layer in layers)]
    ax, most = axes_or_new(ax), min(max(sizes), _MOST_IN_A_LAYER + 1)
    shown, heights = [], []
    for depth, size in enumerate(sizes):
        half, cut = _MOST_IN_A_LAYER // 2, size > _MOST_IN_A_LAYER
        shown.append(np.r_[:half, size - half : size] if cut else np.arange(size))
        heights.append(np.delete(_centred(2 * half + 1), half) if cut else _centred(size))
        role = "input" if not depth else "output" if depth == len(layers) else "hidden"
        _circles(ax, np.full(len(shown[-1]), depth), heights[-1], min(26, 170 / most), [role])
        kind = (
            getattr(layers[depth - 1], "transfer", "radial")
            if depth
            else "input" + "s" * (size > 1)
        )
        ax.text(depth, -most / 2 - 0.1, plain(f"{size} {kind}"), ha="center", va="top")
        if cut:
            ax.text(depth, 0, "⋮", ha="center", va="center")
    for depth, share in enumerate(params):
        ends = [
            [(depth, low), (depth + 1, high)]
            for high, low in itertools.product(heights[depth + 1], heights[depth])
        ]
        has_weights = share is not None and "weight" in share
        weights = share["weight"][np.ix_(shown[depth + 1], shown[depth])] if has_weights else None
        colours, widths = _pens(weights, len(ends))
        ax.add_collection(LineCollection(ends, colors=colours, linewidths=widths, alpha=0.7))
    ax.set(xlim=(-0.4, len(layers) + 0.4), ylim=(-most * 0.6 - 0.3, most / 2 + 0.1))
    return ax


def _draw_graph(net: Any, params: Params, ax: Axes | None) -> Axes:
    if max(len(net.edges), len(net.neurons)) > MAX_DRAWN_EDGES:
        raise ValueError(
            f"This graph has {len(net.neurons):,} neurons and {len(net.edges):,} edges, and "
            f"{MAX_DRAWN_EDGES:,} of each can be drawn. Use plot.hinton, or blocks=True."
        )
    graph, ax = net.topology, axes_or_new(ax)
    columns, place = split_by(np.arange(graph.size), _depths(net)), np.zeros((graph.size, 2))
    for depth, column in enumerate(columns):
        place[column] = np.c_[np.full(len(column), depth), _centred(len(column))]
    most = max(map(len, columns))
    size = min(30, 150 / most, 240 / len(columns))
    roles = np.where(np.isin(range(graph.size), graph.outputs), "output", "hidden")
    roles[: graph.in_size] = "input"
    _circles(ax, place[:, 0], place[:, 1], size, roles.tolist())
    for name, (x, y) in zip(graph.names, place, strict=True):
        points = min(10, 1.5 * size / max(2, len(str(name))))
        ax.text(x, y, plain(name), size=max(points, 5), ha="center", va="center", zorder=4)
    pens = _pens(None if params is None else params["weight"], len(net.edges))
    pairs = set(zip(graph.source, graph.target, strict=True))
    for source, target, colour, width in zip(graph.source, graph.target, *pens, strict=True):
        start, end = tuple(place[source]), tuple(place[target])
        style: dict[str, Any] = {
            "arrowstyle": "-|>",
            "color": colour,
            "linewidth": width,
            "mutation_scale": 12,
        }
        if source == target:
            loop = style | {"connectionstyle": "arc3,rad=-1.7", "shrinkA": 0, "shrinkB": 0}
            reach = 0.36 * size
            left, right = (_offset(ax, start, side * reach, reach) for side in (-1, 1))
            ax.annotate("", (0, 0), (0, 0), right, left, arrowprops=loop, annotation_clip=False)
        else:
            straight = end[0] - start[0] == 1 and (target, source) not in pairs
            # A shortcut bends away from the middle, where the neurons that it skips are.
            above = start[1] + end[1] > 0 and (target, source) not in pairs
            bend = f"arc3,rad={0 if straight else -0.3 if above and end[0] > start[0] else 0.3}"
            gap = size / 2 + 1
            ax.add_patch(
                FancyArrowPatch(start, end, connectionstyle=bend, shrinkA=gap, shrinkB=gap, **style)
            )
    ax.set(xlim=(-0.4, len(columns) - 0.6), ylim=(-most / 2 - 0.2, most / 2 + 0.2))
    return ax


def _offset(ax: Axes, point: Any, across: float, up: float) -> Any:
    """Coordinates whose origin lies so many typographic points from a point of the data."""
    return lambda _: Affine2D().translate(
        *(ax.transData.transform(point) + np.array([across, up]) * ax.figure.dpi / 72)
    )


def _depths(net: Graph) -> np.ndarray:
    """Each neuron's column: its level, or in a cyclic graph its distance from the inputs."""
    graph = net.topology
    depth = np.where(np.arange(graph.size) < graph.in_size, 0, graph.size)
    if net.order == "topological":
        for index, level in enumerate(net.levels):
            depth[level] = index + 1
        return depth
    depth[0] = 0
    for _ in range(graph.size):
        np.minimum.at(depth, graph.target, depth[graph.source] + 1)
    depth[depth == graph.size] = 1
    depth[graph.outputs[graph.outputs >= graph.in_size]] = graph.size
    return depth


def _centred(count: int) -> np.ndarray:
    return (count - 1) / 2 - np.arange(count)


def _circles(ax: Axes, x: np.ndarray, y: np.ndarray, diameter: float, roles: list[str]) -> None:
    ax.scatter(x, y, diameter**2, color=[_FILLS[role] for role in roles], edgecolors="k", zorder=3)


def _pens(weights: np.ndarray | None, count: int) -> tuple[list[str], list[float]]:
    """A colour and a line width for each edge."""
    if weights is None:
        return ["0.4"] * count, [0.8] * count
    widths = 0.3 + 2.2 * abs(weights) / (abs(weights).max() or 1)
    return np.where(weights < 0, "tab:red", "tab:blue").ravel().tolist(), widths.ravel().tolist()
