"""Start a dynamic model from past data, and close a NARX network's loop."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import numpy as np

from jaxnn._data.columns import Columns
from jaxnn._data.samples import read_samples
from jaxnn._data.tables import Table
from jaxnn.models.base import BaseModel
from jaxnn.models.dynamic import DynamicModel
from jaxnn.models.model import Model
from jaxnn.networks._composite import Composite, has_params
from jaxnn.networks._simulator import Peak, Simulator, blended, memory_length
from jaxnn.networks.combinators import Chain, Feedback, has_loop, in_series
from jaxnn.networks.dynamics import TappedDelay
from jaxnn.networks.layers import Activation, Dense
from jaxnn.networks.network import Network, State, parameter_shapes
from jaxnn.networks.wiring import Rescale, Select

Imported = TypeVar("Imported", bound=BaseModel)
Past = tuple[Table | None, Table]


def prime(model: Imported, x: Table | None, y: Table | None = None) -> Imported:
    """The model with its delays set as MATLAB's `preparets` sets them, ready to `predict`.

    Delayed inputs start from the end of `x`, and delayed layers from zeros. The new starting
    values are saved and exported with the model.

    Args:
        model: A model with delays.
        x: The past inputs, (T, in), oldest row first; None for a model without inputs.
        y: For a network whose loop is closed: the outputs measured at the same ticks, from which
            the delayed output starts.
    """
    longest = _longest_delay(model)
    if y is None and isinstance(model, DynamicModel) and model.net.loop == "closed":
        raise ValueError("This loop is closed, so its past outputs are needed: prime(model, x, y).")
    outputs = Columns((None,) * model.net.out_size, model.output_names)
    given = read_samples(
        x if model.net.in_size or y is None else None,
        y,
        columns=model._columns,
        output_columns=Columns.numeric(0) if y is None else outputs,
    )
    if len(z := model.network_inputs(given.x)) < longest:
        raise ValueError(f"The past has {len(z)} rows, but the delays need at least {longest}.")
    measured = None if y is None else Rescale(*_output_constants(model)).inverse().on_host(given.y)
    # With blank layers, only the inputs reach the delays, and y as the last layer's bias.
    net, state = Chain([_with_primitives(model.net, _blank)]), None
    params = jax.tree.map(lambda leaf: np.zeros(leaf.shape), parameter_shapes(net))
    for tick in range(len(z) - longest, len(z)):
        if measured is not None and params and params[-1]["bias"].shape == measured[tick].shape:
            params[-1]["bias"] = measured[tick]
        with jax.enable_x64():
            state, output = net.simulate(params, z[tick : tick + 1], state=state)
        if measured is not None and not np.array_equal(output[0], measured[tick]):
            raise ValueError("y can only start a network whose output is its last layer.")
    return _starting_from(model, state)


def close_loop(
    model: BaseModel, past: Past | None = None, *, columns: Sequence[int] | None = None
) -> DynamicModel:
    """An open-loop NARX model with its own output in place of the measured one.

    The result takes only u, and has the same parameters.

    Args:
        model: The open-loop model, whose inputs are u and the measured y.
        past: The recordings `(u, y)` just before the first tick, with None for no u. Without
            them, the delays start as the open model's do: from zeros in the data's units.
        columns: The inputs that hold the measured y; by default the last ones.
    """
    fed = _measured_columns(model, columns)
    last = list(range(model.net.in_size - len(fed), model.net.in_size))
    if isinstance(model, DynamicModel) and model.net.loop == "open" and fed == last:
        closed = model.with_loop("closed")
    else:
        closed = _closed(model, fed)
    return closed if past is None else _starting_from(closed, closed.start(past).state)


def free_run(
    model: BaseModel,
    u: Table | None = None,
    *,
    past: Past,
    steps: int | None = None,
    columns: Sequence[int] | None = None,
) -> np.ndarray:
    """`close_loop(model, columns=columns).free_run(u, past=past, steps=steps)`."""
    return close_loop(model, columns=columns).free_run(u, past=past, steps=steps)


def narx_or_plain(model: Model, open_loop: bool) -> Model | DynamicModel:
    """The model as a `DynamicModel`, if it is a NARX network whose past outputs fix its state."""
    net, *others = in_series(model.net)
    if isinstance(net, Feedback) and not others and memory_length(net) is not None:
        return _simulator(model, net, model.input_scaling)
    if open_loop and not has_loop(model.net):
        with contextlib.suppress(ValueError):  # It has no delays, or the input is something else.
            return close_loop(model).with_loop("open")
    return model


def _closed(model: BaseModel, fed: list[int]) -> DynamicModel:
    """The model with its outputs wired to the inputs `fed`."""
    free = [column for column in range(model.net.in_size) if column not in fed]
    into, out_of = _constants(model.input_scaling, model.net.in_size), _output_constants(model)
    # From the network's output units, through the data's, to those of the input it replaces.
    offset, gain, shift = into[:, fed]
    bridge = [out_of[0], out_of[1] * gain, (out_of[2] - offset) * gain + shift]
    unchanged = np.tile([[0.0], [1.0], [0.0]], len(free))
    wiring: list[Network] = [Rescale(*np.hstack([unchanged, bridge]))]
    if free + fed != sorted(free + fed):
        wiring.append(Select(model.net.in_size, np.argsort(free + fed)))
    inner = Chain([*wiring, model.net])
    if inner.passes(np.arange(inner.in_size) >= len(free)).any():
        raise ValueError(
            f"The inputs {fed} reach the output without a delay, so they cannot be fed back. If "
            "the network went through MATLAB's removedelay, undo that with adddelay."
        )
    return _simulator(model, Feedback([inner]), Rescale(*into[:, free]) if free else None)


def _simulator(model: BaseModel, loop: Feedback, input_scaling: Rescale | None) -> DynamicModel:
    """`loop`, which has the model's parameters, as the one member of a simulator."""
    params = Chain([model.net]).join_params([model.params])
    # MATLAB may leave the outputs unscaled, and then the last layer's weights tell their size.
    reach = 1 + sum(np.abs(leaf).sum() for leaf in jax.tree.leaves(params[-1:]))
    return DynamicModel(
        Simulator.of(blended(loop), float(reach)),
        params,
        input_scaling=input_scaling,
        output_scaling=model.output_scaling,
        output_names=model.output_names,
        flat=model.flat,
        past_length=_longest_delay(model),
        primed=True,
    )


def _longest_delay(model: BaseModel) -> int:
    if not isinstance(model, BaseModel):
        raise TypeError(f"model must be a result of jaxnn.matlab.load, got {type(model).__name__}.")
    lines = [b for b in model.net.primitives() if b.is_dynamic and not isinstance(b, Peak)]
    if not lines or not all(isinstance(line, TappedDelay) for line in lines):
        raise ValueError("model must be a time-delay or NARX network: delays, and no other state.")
    return max(len(line.initial_state()) for line in lines)


def _starting_from(model: Imported, state: State) -> Imported:
    lines = iter(state)

    def started(block: Network) -> Network:
        held = next(lines) if block.is_dynamic else None
        if isinstance(block, TappedDelay) and held is not None:
            return TappedDelay(block.size, block.delays, np.asarray(held))
        return block

    return model.replace(net=_with_primitives(model.net, started))


def _blank(block: Network) -> Network:
    is_layer = has_params(block) or isinstance(block, Activation)
    return Dense(block.in_size, block.out_size) if is_layer else block


def _with_primitives(net: Network, change: Callable[[Network], Network]) -> Network:
    if not isinstance(net, Composite):
        return change(net)
    return dataclasses.replace(net, blocks=[_with_primitives(b, change) for b in net.blocks])  # type: ignore[call-arg]


def _measured_columns(model: BaseModel, columns: Sequence[int] | None) -> list[int]:
    _longest_delay(model)
    inputs, outputs = model.net.in_size, model.net.out_size
    fed = list(range(inputs - outputs, inputs) if columns is None else columns)
    if len(set(fed)) != outputs or len(fed) != outputs or not set(fed) <= set(range(inputs)):
        raise ValueError(
            f"Closing the loop needs {outputs} of the model's {inputs} inputs to hold the "
            f"measured outputs, got columns={fed}. Is it an open-loop NARX network? Start a "
            "closed one with prime(model, x, y)."
        )
    if columns is None and not _scaled_alike(model, fed):
        raise ValueError(
            f"The inputs {fed} are not scaled like the outputs, so this may not be an open-loop "
            "NARX network. If it is, pass the inputs that hold the measured output as columns=."
        )
    return fed


def _scaled_alike(model: BaseModel, fed: list[int]) -> bool:
    offset, gain, shift = _constants(model.input_scaling, model.net.in_size)[:, fed]
    centre, spread, level = _output_constants(model)
    ends = ((np.array([[-1.0], [1.0]]) - centre) * spread + level - offset) * gain + shift
    return bool((np.abs(ends - [[-1], [1]])[:, gain != 0] < 0.5).all())


def _constants(scaling: Rescale | None, size: int) -> np.ndarray:
    scaling = scaling or Rescale(np.zeros(size))
    return np.array([scaling.offset, scaling.gain, scaling.shift])


def _output_constants(model: BaseModel) -> np.ndarray:
    return _constants(model.output_scaling, model.net.out_size)
