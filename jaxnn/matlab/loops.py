"""Start a dynamic model from past data, and close a NARX network's loop."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxnn._checks import whole_number
from jaxnn._data.columns import Columns
from jaxnn._numerics import precision_of
from jaxnn.models.model import Model
from jaxnn.models.simulator import BLOWN_UP, DivergenceError
from jaxnn.networks._composite import Composite, has_params
from jaxnn.networks.combinators import Chain, Feedback
from jaxnn.networks.dynamics import TappedDelay
from jaxnn.networks.layers import Activation, Dense
from jaxnn.networks.network import Network, State, parameter_shapes
from jaxnn.networks.wiring import Rescale, Select


def prime(model: Model, x: Any, y: Any = None) -> Model:
    """The model with its delays set as MATLAB's `preparets` sets them, ready to `predict`.

    Delayed inputs start from the end of `x`, and delayed layers from zeros. The new starting
    values are saved and exported with the model.

    Args:
        model: A model with delays.
        x: The past inputs, (T, in), oldest row first; None for a model without inputs.
        y: For a network whose loop is closed: the outputs measured at the same ticks, from which
            the delayed output starts.
    """
    _check_dynamic(model)
    measured = None if y is None else _scaled_outputs(model, y)
    if x is None and measured is not None and not model.net.in_size:
        x = measured[:, :0]
    z, longest = _past_inputs(model, x)
    if measured is not None and len(measured) != len(z):
        raise ValueError(f"x has {len(z)} rows and y has {len(measured)}. Give the same ticks.")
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
    model: Model, past: tuple[Any, Any] | None = None, *, columns: Sequence[int] | None = None
) -> Model:
    """An open-loop NARX model with its own output in place of the measured one.

    The result takes only u, and has the same parameters.

    Args:
        model: The open-loop model, whose inputs are u and the measured y.
        past: The recordings `(u, y)` just before the first tick, with None for no u. Without
            them, the delays start as the open model's do: from zeros in the data's units.
        columns: The inputs that hold the measured y; by default the last ones.
    """
    fed, free = _split_columns(model, columns)
    if past is not None:
        model = _starting_from(model, _state_after(model, _joined(past, fed, free)))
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
    net = Feedback([inner])
    return Model(
        net,
        net.join_params([inner.join_params([*(() for _ in wiring), model.params])]),
        input_scaling=Rescale(*into[:, free]) if free else None,
        output_scaling=model.output_scaling,
        output_names=model.output_names,
        flat=model.flat,
    )


def free_run(
    model: Model,
    u: Any = None,
    *,
    past: tuple[Any, Any],
    steps: int | None = None,
    columns: Sequence[int] | None = None,
) -> np.ndarray:
    """Simulate an open-loop NARX model on its own outputs: one row for each row of `u`.

    This is `close_loop(model, past).predict(u)`, but a new `past` compiles nothing. For a model
    without u, pass `steps` and `past=(None, y)`.
    """
    fed, free = _split_columns(model, columns)
    if (u is None) == bool(free) or (steps is None) != bool(free):
        raise ValueError(
            f"This model has {len(free)} inputs, so pass {'u' if free else 'steps'} alone."
        )
    closed, state = close_loop(model, columns=fed), _state_after(model, _joined(past, fed, free))
    z = closed.network_inputs(u) if free else np.zeros((whole_number("steps", steps), 0))
    with precision_of(closed.params):
        y = np.asarray(closed.net.simulate(closed.params, np.atleast_2d(z), state=state)[1], float)
    bound = BLOWN_UP * max(np.abs(each).max(initial=1) for each in (z, *state))
    if not (sound := (np.abs(y) <= bound).all(axis=1)).all():
        raise DivergenceError(int(np.argmin(sound)))
    y = y if model.output_scaling is None else model.output_scaling.on_host(y)
    return y[:, 0] if model.flat else y


def _check_dynamic(model: Model) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"model must be a result of jaxnn.matlab.load, got {type(model).__name__}.")
    lines = [block for block in model.net.primitives() if block.is_dynamic]
    if not lines or not all(isinstance(line, TappedDelay) for line in lines):
        raise ValueError("model must be a time-delay or NARX network: delays, and no other state.")


def _past_inputs(model: Model, x: Any) -> tuple[np.ndarray, int]:
    """`x` in the network's units, and the longest delay."""
    z = np.atleast_2d(model.network_inputs(x))
    longest = max(len(line) for line in Chain([model.net]).initial_state())
    if len(z) < longest:
        raise ValueError(f"The past has {len(z)} rows, but the delays need at least {longest}.")
    return z, longest


def _scaled_outputs(model: Model, y: Any) -> np.ndarray:
    y = np.atleast_2d(Columns((None,) * model.net.out_size, model.output_names).encode("y", y))
    return y if model.output_scaling is None else model.output_scaling.inverse().on_host(y)


def _state_after(model: Model, x: Any) -> State:
    """The state after a run on the inputs `x`, as a tuple with an entry for each delay line."""
    z, net = _past_inputs(model, x)[0], Chain([model.net])
    with precision_of(model.params):
        return tuple(map(np.asarray, net.simulate(net.join_params([model.params]), z)[0]))


def _starting_from(model: Model, state: State) -> Model:
    lines = iter(state)

    def started(block: Network) -> Network:
        if isinstance(block, TappedDelay) and block.is_dynamic:
            return TappedDelay(block.size, block.delays, np.asarray(next(lines)))
        return block

    return model.replace(net=_with_primitives(model.net, started))


def _blank(block: Network) -> Network:
    is_layer = has_params(block) or isinstance(block, Activation)
    return Dense(block.in_size, block.out_size) if is_layer else block


def _with_primitives(net: Network, change: Callable[[Network], Network]) -> Network:
    if not isinstance(net, Composite):
        return change(net)
    return dataclasses.replace(net, blocks=[_with_primitives(b, change) for b in net.blocks])  # type: ignore[call-arg]


def _split_columns(model: Model, columns: Sequence[int] | None) -> tuple[list[int], list[int]]:
    """The inputs that hold the measured output, and the others."""
    _check_dynamic(model)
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
    return fed, [column for column in range(inputs) if column not in fed]


def _scaled_alike(model: Model, fed: list[int]) -> bool:
    offset, gain, shift = _constants(model.input_scaling, model.net.in_size)[:, fed]
    centre, spread, level = _output_constants(model)
    ends = ((np.array([[-1.0], [1.0]]) - centre) * spread + level - offset) * gain + shift
    return bool((np.abs(ends - [[-1], [1]])[:, gain != 0] < 0.5).all())


def _constants(scaling: Rescale | None, size: int) -> np.ndarray:
    scaling = scaling or Rescale(np.zeros(size))
    return np.array([scaling.offset, scaling.gain, scaling.shift])


def _output_constants(model: Model) -> np.ndarray:
    return _constants(model.output_scaling, model.net.out_size)


def _joined(past: Any, fed: list[int], free: list[int]) -> np.ndarray:
    """The open model's inputs, from the pair (u, y)."""
    if not isinstance(past, tuple | list) or len(past) != 2:
        raise ValueError("past must be a pair (u, y) of recordings, with None for no u.")
    y = np.atleast_2d(Columns.numeric(len(fed)).encode("The past y", past[1]))
    u = (
        np.atleast_2d(Columns.numeric(len(free)).encode("The past u", past[0]))
        if free
        else y[:, :0]
    )
    if len(u) != len(y):
        raise ValueError(f"past has {len(u)} rows of u and {len(y)} of y. Give the same ticks.")
    return np.hstack([u, y])[:, np.argsort(free + fed)]
