"""Build a model from jaxnn's own blocks that computes what a MATLAB network does.

The layers run one after another. Between them runs a bus that carries, side by side, the inputs
and layer outputs that are still needed. In a plain multilayer network that is only the last
layer's output, so the result is an ordinary `mlp`.
"""

import os
from collections.abc import Iterable, Sequence

import numpy as np

from jaxnn._files import damage_named
from jaxnn.matlab._matfile import read_network
from jaxnn.matlab._processing import Processing
from jaxnn.matlab._structure import Connection, Source, Structure, read_structure
from jaxnn.matlab.loops import narx_or_plain
from jaxnn.models.dynamic import DynamicModel
from jaxnn.models.model import Model
from jaxnn.networks.combinators import Branch, Chain, Feedback
from jaxnn.networks.dynamics import TappedDelay
from jaxnn.networks.layers import Dense
from jaxnn.networks.network import Network
from jaxnn.networks.wiring import Gain, Rescale, Select


def load(path: str | os.PathLike[str], name: str | None = None) -> Model | DynamicModel:
    """A trained MATLAB `network`, with its hidden scaling and float64 parameters.

    Examples are rows here and columns in MATLAB, so `model.predict(x.T)` is `net(x)'`. Several
    inputs or outputs lie side by side in MATLAB's order. As in MATLAB, input delays start from
    zeros in the data's units, and layer delays from zeros in the layer's.

    A NARX network, open or closed, is a `DynamicModel`.

    Args:
        path: A .mat file of version 7 or earlier.
        name: The variable, if the file holds several networks: "net", "results.net", "nets{2}".
    """
    net = read_network(path, name)
    with damage_named(path, "a MATLAB network"):
        try:
            structure = read_structure(net)
            return narx_or_plain(_model(structure), structure.open_loop)
        except ValueError as error:
            refusal = error
    raise ValueError(f"{path} cannot be imported: {refusal}") from refusal


def _model(structure: Structure) -> Model:
    params = [
        {"weight": np.hstack([connection.weight for connection in layer.connections])}
        | ({} if layer.bias is None else {"bias": layer.bias})
        for layer in structure.layers.values()
    ]
    outputs = _scaling(structure.outputs.values())
    return Model(
        Chain(_assemble(structure)),
        tuple(params),
        input_scaling=_scaling(structure.inputs.values()),
        output_scaling=outputs and outputs.inverse(),
    )


class _Bus:
    """Signals side by side: the channels that each occupies."""

    def __init__(self) -> None:
        self.size = 0
        self.channels: dict[Source, list[int]] = {}

    def add(self, name: Source, size: int, keep: Iterable[int] | None = None) -> None:
        self.channels[name] = [self.size + i for i in (range(size) if keep is None else keep)]
        self.size += size

    def take(self, names: Iterable[Source]) -> list[Network]:
        """The blocks, if any are needed, that leave just these signals."""
        channels = [channel for name in names for channel in self.channels[name]]
        return [] if channels == list(range(self.size)) else [Select(self.size, channels)]


def _assemble(structure: Structure) -> list[Network]:
    order, layers = list(structure.layers), structure.layers
    returning = {
        c.source
        for index, name in enumerate(order)
        for c in layers[name].connections
        if c.source in order[index:]
    }
    leaving = [name for name in order if name in returning or name in structure.outputs]
    bus = _Bus()
    for name, processing in structure.inputs.items():
        bus.add(name, processing.size, processing.keep)
    for name in leaving if returning else []:
        bus.add(name, layers[name].size)

    blocks: list[Network] = []
    for index, (name, layer) in enumerate(layers.items()):
        taps = _taps(structure, bus, layer.connections)
        columns = sum(connection.weight.shape[1] for connection in layer.connections)
        path = [*taps, Dense(columns, layer.size, layer.transfer, bias=layer.bias is not None)]
        needed = {c.source for later in order[index + 1 :] for c in layers[later].connections}
        needed.update(set(leaving) & set(order[:index]))
        carried = [each for each in bus.channels if each in needed and each != name]
        blocks += [_beside(bus, [bus.take(carried), path])] if carried else path
        sizes, bus = {each: len(bus.channels[each]) for each in carried}, _Bus()
        for each, size in (sizes | {name: layer.size}).items():
            bus.add(each, size)

    if returning:
        blocks, bus = [Feedback([Chain(blocks + bus.take(leaving))])], _Bus()
        for name in leaving:
            bus.add(name, layers[name].size)
    return blocks + bus.take(structure.outputs) + _restore_removed(structure.outputs.values())


def _taps(structure: Structure, bus: _Bus, connections: list[Connection]) -> list[Network]:
    """The blocks that turn the bus into a layer's input."""
    for each in connections:
        if each.channels != len(bus.channels[each.source]):
            raise ValueError(
                f"A weight from {each.source[0]} {each.source[1] + 1} takes {each.channels} rows, "
                f"but gets {len(bus.channels[each.source])}. Check that the network runs in MATLAB."
            )
    if all(each.delays == (0,) for each in connections):
        return bus.take(each.source for each in connections)
    lanes = []
    for each in connections:
        zero = structure.inputs[each.source].zero if each.source in structure.inputs else 0.0
        line = [] if each.delays == (0,) else [TappedDelay(each.channels, each.delays, zero)]
        lanes.append([*bus.take([each.source]), *line])
    return lanes[0] if len(lanes) == 1 else [_beside(bus, lanes)]


def _beside(bus: _Bus, lanes: Sequence[list[Network]]) -> Branch:
    return Branch([Chain(lane or [Select(bus.size, range(bus.size))]) for lane in lanes])


def _restore_removed(outputs: Iterable[Processing]) -> list[Network]:
    """Zeros in the place of constant outputs. The output scaling then adds their values."""
    bus = _Bus()
    for index, each in enumerate(outputs):
        bus.add(("layer", index), each.size, each.keep)
    kept = [channel for channels in bus.channels.values() for channel in channels]
    return [] if kept == list(range(bus.size)) else [Gain(np.eye(bus.size)[:, kept])]


def _scaling(parts: Iterable[Processing]) -> Rescale | None:
    constants = [np.array([each.offset, each.gain, each.shift]) for each in parts if each.size]
    return Rescale(*np.hstack(constants)) if constants else None
