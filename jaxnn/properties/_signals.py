"""Send inputs forward and a gradient back through many draws of a network, and note each layer."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array, lax

from jaxnn._engine.probes import Probe, probed
from jaxnn._engine.programs import jit_per_network
from jaxnn._numerics import Params
from jaxnn.networks._composite import Composite
from jaxnn.networks.combinators import Chain
from jaxnn.networks.layers import Activation, Dense
from jaxnn.networks.network import Network, State, state_columns
from jaxnn.properties.theory import active_range
from jaxnn.transfer import Transfer


class LayerSignals(NamedTuple):
    """One layer's net input n, with a value for each key.

    Attributes:
        mean_square: The mean of n² over units and inputs.
        variance: The variance of n across the inputs, averaged over the units.
        saturated: The share of net inputs outside the transfer function's active range.
        dead: The share of units that no input brings into that range.
        gradient: The squared norm of the gradient with respect to n, averaged over the inputs.
    """

    mean_square: Any
    variance: Any
    saturated: Any
    dead: Any
    gradient: Any


class Signals(NamedTuple):
    """Each layer's signals, and the RMS singular value of the input-output Jacobian."""

    blocks: list[Dense | Activation]
    layers: list[LayerSignals]
    jacobian: np.ndarray


def measure_signals(net: Network, params: Params, x: np.ndarray, seeds: int) -> Signals:
    """The signals of `net` on the rows of `x`, for parameters with a leading axis of keys."""
    blocks = [block for block in net.primitives() if isinstance(block, Dense | Activation)]
    ranges = [active_range(block.transfer) for block in blocks]
    # For random signs v, ‖Jᵀv‖² estimates the sum of the squared singular values of J.
    signs = np.random.default_rng(0).choice([-1, 1], (len(x), net.out_size)).astype(x.dtype)
    with np.errstate(all="ignore"):
        if stack := dense_stack(net):
            flat = params if isinstance(net, Composite) else [params]
            layers, back = _through_stack(stack, flat, x.T, signs.T, ranges)
        else:
            layers, back = _through_any(net, np.arange(seeds), params, x, signs, ranges)
        jacobian = np.sqrt(np.asarray(back) / min(net.in_size, net.out_size))
    return Signals(blocks, jax.tree.map(lambda leaf: np.asarray(leaf, float), layers), jacobian)


def dense_stack(net: Network) -> list[Dense]:
    """The layers of a plain multilayer network; empty for any other."""
    if isinstance(net, Chain) and all(stacks := [dense_stack(block) for block in net.blocks]):
        return [layer for stack in stacks for layer in stack]
    return [net] if isinstance(net, Dense) else []


def _statistics(n: Any, low: Any, high: Any) -> tuple[Any, ...]:
    """The forward figures of `LayerSignals`, for n shaped (units, rows)."""
    idle = (n <= low) | (n > high)
    return (n**2).mean(), n.var(axis=1).mean(), idle.mean(), idle.all(axis=1).mean()


def _squared_norm(gradient: Any) -> Any:
    return (gradient**2).sum(axis=-2).mean(axis=-1)


def _through_stack(
    stack: list[Dense], params: Params, a: Any, back: Any, ranges: list[Any]
) -> tuple[list[LayerSignals], Any]:
    """Backpropagation with its products in NumPy, so that a new depth compiles nothing."""
    forward = []
    for block, layer, bounds in zip(stack, params, ranges, strict=True):
        n = layer["weight"] @ a + (layer["bias"][..., None] if block.bias else 0)
        a, statistics = _activate(block.transfer, n, *bounds)
        a = np.asarray(a)
        forward.append((n, statistics))
    layers, back = [], np.broadcast_to(back, a.shape)
    for block, layer, (n, statistics) in reversed(list(zip(stack, params, forward, strict=True))):
        delta = np.asarray(_pull_back(block.transfer, n, back))
        layers.append(LayerSignals._make([*statistics, _squared_norm(delta)]))
        back = layer["weight"].mT @ delta
    return layers[::-1], _squared_norm(back)


@jit_per_network
def _activate(transfer: Transfer, n: Array, low: float, high: float) -> Any:
    return jax.vmap(lambda n: (transfer.on_columns(n), _statistics(n, low, high)))(n)


@jit_per_network
def _pull_back(transfer: Transfer, n: Array, back: Array) -> Array:
    return jax.vjp(jax.vmap(transfer.on_columns), n)[1](back)[0]


@jit_per_network
def _through_any(
    net: Network,
    members: np.ndarray,
    params: Params,
    x: np.ndarray,
    signs: np.ndarray,
    ranges: list[Any],
) -> tuple[list[LayerSignals], Any]:
    """The same for any wiring, tick by tick. The gradient of a nudge is that of its net input."""
    tapped = Chain([probed(net, Dense | Activation)])
    stateful = [block for block in tapped.primitives() if block.is_dynamic]
    taps = {i: block.out_size for i, block in enumerate(stateful) if isinstance(block, Probe)}

    def one(params: Params) -> tuple[list[LayerSignals], Any]:
        def tick(state: State, given: tuple[Array, dict[int, Array]]) -> tuple[State, Any]:
            u, nudges = given
            state = tuple(s._replace(n=nudges[i]) if i in taps else s for i, s in enumerate(state))
            state, y = tapped.step_columns(tapped.join_params([params]), state, u)
            return state, (y, {i: state[i].n for i in taps})

        def run(u: Array, nudges: dict[int, Array]) -> Any:
            return lax.scan(tick, state_columns(tapped, None, (), x.dtype), (u, nudges))[1]

        zeros = {i: np.zeros((len(x), size), x.dtype) for i, size in taps.items()}
        _, pull_back, n = jax.vjp(run, x, zeros, has_aux=True)
        back, deltas = pull_back(signs)
        layers = [
            LayerSignals._make([*_statistics(n[i].T, *bounds), _squared_norm(deltas[i].T)])
            for i, bounds in zip(taps, ranges, strict=True)
        ]
        return layers, _squared_norm(back.T)

    return jax.vmap(one, axis_size=len(members))(params)
