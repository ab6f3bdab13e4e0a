"""What a MATLAB network computes: its layers, and the weighted connections that enter each."""

import graphlib
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from jaxnn.matlab._matfile import cells, matrix, numbers, struct, text
from jaxnn.matlab._processing import Processing, read_processing
from jaxnn.transfer import BY_NAME

Source: TypeAlias = tuple[str, int]
"""("input", number) or ("layer", number), counted from 0."""

_TRANSFERS = tuple(name for name, f in BY_NAME.items() if name == f.name and not f.constants)


@dataclass(frozen=True)
class Connection:
    """The columns of `weight` hold every channel of `source` at one delay, then at the next."""

    source: Source
    delays: tuple[int, ...]
    weight: np.ndarray

    @property
    def channels(self) -> int:
        return self.weight.shape[1] // len(self.delays)


@dataclass(frozen=True)
class MatlabLayer:
    """a = transfer(Σ weight · delayed source + bias)."""

    connections: list[Connection]
    bias: np.ndarray | None
    transfer: str

    @property
    def size(self) -> int:
        return len(self.connections[0].weight)


@dataclass(frozen=True)
class Structure:
    """Inputs in order, layers in an order in which they can be computed, and outputs by layer.

    Attributes:
        open_loop: The last input may be the one output, as it was measured.
    """

    inputs: dict[Source, Processing]
    layers: dict[Source, MatlabLayer]
    outputs: dict[Source, Processing]
    open_loop: bool


def read_structure(net: Any) -> Structure:
    """The structure of a network from `read_network`. Whatever cannot be imported is refused."""
    layers = {("layer", i): _layer(net, i) for i in range(len(cells(net, "layers")))}
    taken = {c.source: c.channels for layer in layers.values() for c in layer.connections}
    inputs = {
        ("input", i): read_processing(
            f"inputs{{{i + 1}}}", struct(cell), taken.get(("input", i), 0), is_output=False
        )
        for i, cell in enumerate(cells(net, "inputs"))
    }
    given = [struct(cell) for cell in cells(net, "outputs")]
    marks = getattr(net, "outputConnect", [each is not None for each in given])
    outputs = {
        ("layer", i): read_processing(
            f"outputs{{{i + 1}}}", given[i], layers["layer", i].size, is_output=True
        )
        for i in np.flatnonzero(marks).tolist()
    }
    if not outputs:
        raise ValueError("The network has no output. In MATLAB, set net.outputConnect.")
    modes = [text(getattr(given[i], "feedbackMode", "open")) for _, i in outputs]
    sizes = [[each.size for each in signals.values()] for signals in (inputs, outputs)]
    open_loop = modes == ["open"] and sizes[0][-1:] == sizes[1]
    return Structure(inputs, {name: layers[name] for name in _in_order(layers)}, outputs, open_loop)


def _layer(net: Any, index: int) -> MatlabLayer:
    place, layer = f"layers{{{index + 1}}}", struct(cells(net, "layers")[index])
    transfer = _supported(place, layer, "transferFcn", _TRANSFERS)
    connections = [
        _connection(net, kind, index, other)
        for kind in ("input", "layer")
        if np.size(marks := getattr(net, f"{kind}Connect"))
        for other in np.flatnonzero(marks[index]).tolist()
    ]
    _supported(place, layer, "netInputFcn", ("netsum",))
    if not connections:
        raise ValueError(f"Nothing is connected to {place}. In MATLAB, connect or remove it.")
    biased = numbers(net, "biasConnect")[index]
    bias = matrix(cells(net, "b")[index]).ravel() if biased else None
    return MatlabLayer(connections, bias, transfer)


def _connection(net: Any, kind: str, target: int, source: int) -> Connection:
    place = f"{kind}Weights{{{target + 1},{source + 1}}}"
    settings = struct(getattr(net, f"{kind}Weights")[target, source])
    _supported(place, settings, "weightFcn", ("dotprod",))
    weight = matrix((net.IW if kind == "input" else net.LW)[target, source])
    delays = tuple(numbers(settings, "delays").astype(int).tolist()) or (0,)
    if not weight.size:
        raise ValueError(f"{place} is empty, so the network is untrained. Train it in MATLAB.")
    if not np.isfinite(weight).all():
        raise ValueError(f"{place} holds NaN or infinity. Train the network again in MATLAB.")
    if weight.shape[1] % len(delays):
        raise ValueError(f"{place} has {weight.shape[1]} columns for the delays {list(delays)}.")
    return Connection((kind, source), delays, weight)


def _supported(place: str, owner: Any, field: str, choices: tuple[str, ...]) -> str:
    name = text(getattr(owner, field, choices[0] if len(choices) == 1 else ""))
    if name not in choices:
        raise ValueError(
            f"{place}.{field} is {name or 'missing'}, and only {', '.join(choices)} can be "
            "imported. In MATLAB, change it and train again; or build the network from jaxnn's "
            "blocks with your own function, and copy net.IW, net.LW and net.b into it."
        )
    return name


def _in_order(layers: dict[Source, MatlabLayer]) -> list[Source]:
    """MATLAB's own order, except that each layer waits for those that reach it without delay."""
    waits = {
        name: {c.source for c in layer.connections if 0 in c.delays and c.source in layers}
        for name, layer in layers.items()
    }
    sorter, order, ready = graphlib.TopologicalSorter(waits), [], set[Source]()
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = " -> ".join(str(number + 1) for _, number in error.args[1])
        raise ValueError(f"Layers {cycle} form a loop without a delay. Add one.") from None
    while ready := ready | set(sorter.get_ready()):
        order.append(min(ready))
        ready.remove(order[-1])
        sorter.done(order[-1])
    return order
