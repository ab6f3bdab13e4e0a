"""One tick of each primitive as ONNX operators: the counterpart of its `step`.

A state has the structure of `initial_state()`, with each array flattened into a signal. Blocks
with parameters compute in the type of those, as `predict` does, and scaling in the file's type.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import numpy as np

from jaxnn._numerics import Params
from jaxnn.networks._composite import Composite
from jaxnn.networks._simulator import BLOWN_UP, Blend, Peak, Simulator
from jaxnn.networks.combinators import Branch, Chain, Feedback
from jaxnn.networks.dynamics import Integrator, PresetDelay, TappedDelay
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.graph import Graph
from jaxnn.networks.layers import Activation, Dense
from jaxnn.networks.network import Network, State
from jaxnn.networks.radial import Radial
from jaxnn.networks.repair import Repair
from jaxnn.networks.wiring import Gain, Rescale, Select
from jaxnn.onnx._builder import INDEX, Builder, Signal
from jaxnn.onnx._neuron_graph import neuron_graph
from jaxnn.onnx._transfers import apply_transfer, not_exportable

Tick: TypeAlias = tuple[State, Signal]

_MOST_SUBTRACTED = 16
_MOST_GAIN, _MOST_INPUT = 1e18, 1e20  # Their product is within float32.


def step(graph: Builder, net: Network, params: Params, state: State, x: Any) -> Tick:
    """The next state and the output. `x` is None for a network without inputs."""
    # A subclass may compute anything, so only the exact types are known.
    if type(net) not in _CASES:
        raise not_exportable("network", type(net))
    return _CASES[type(net)](graph, net, params, state, x)


def _dense(graph: Builder, net: Dense, params: Params, state: State, p: Signal) -> Tick:
    p, bias = graph.cast(p, _working_type(graph, params)), [params["bias"]] if net.bias else []
    n = graph.math("Gemm", p, params["weight"].T, *bias)
    return state, apply_transfer(graph, net.transfer, n, net.out_size)


def _activation(graph: Builder, net: Activation, params: Params, state: State, n: Signal) -> Tick:
    return state, apply_transfer(graph, net.transfer, n, net.size)


def _radial(graph: Builder, net: Radial, params: Params, state: State, p: Signal) -> Tick:
    p, centres = graph.cast(p, graph.wide), params["centre"].astype(float)
    if net.in_size <= _MOST_SUBTRACTED:
        offsets = graph.math("Sub", graph.indexed("Unsqueeze", p, [1]), centres)
        squares = graph.indexed("ReduceSumSquare", offsets, [2], keepdims=0)
    else:
        p, c = graph.math("Sub", p, centres.mean(axis=0)), centres - centres.mean(axis=0)
        cross = graph.math("Gemm", p, -2 * c.T, np.sum(c**2, axis=1))
        squares = graph.math("Add", cross, graph.indexed("ReduceSumSquare", p, [1]))
    factor = -1 / (2 * params["width"].astype(float) ** 2)
    a = graph.math("Exp", graph.math("Mul", graph.math("Relu", squares), factor))
    return state, graph.nan_unless(graph.finite(squares), a)


def _graph(graph: Builder, net: Graph, params: Params, state: State, x: Any) -> Tick:
    return neuron_graph(graph, net, params, state, x, _working_type(graph, params))


def _select(graph: Builder, net: Select, params: Params, state: State, x: Signal) -> Tick:
    return state, graph.take(x, net.channels)


def _gain(graph: Builder, net: Gain, params: Params, state: State, x: Signal) -> Tick:
    return state, graph.math("Gemm", x, np.transpose(net.matrix))


def _rescale(graph: Builder, net: Rescale, params: Params, state: State, x: Signal) -> Tick:
    offset, gain, shift = np.array([net.offset, net.gain, net.shift])
    # What rounding takes from the offset goes into the shift.
    rounded = offset.astype(graph.wide)
    centred = graph.math("Sub", graph.cast(x, graph.wide), rounded)
    scaled = graph.math("Mul", centred, gain)
    return state, graph.math("Add", scaled, shift - (offset - rounded) * gain)


def _repair(graph: Builder, net: Repair, params: Params, state: State, x: Signal) -> Tick:
    z, (low, high) = graph.zero_for_nan(x, net.fills), net.limits
    for beyond, limit in [("Less", low), ("Greater", high)] if net.bounds else []:
        # Unlike Min and Max, a comparison keeps NaN in every runtime.
        z = graph.node(
            "Where", [graph.test(beyond, z, limit), graph.cast(limit, z.dtype), z], z.dtype
        )
    missing = graph.cast(graph.node("IsNaN", [x], bool), z.dtype)
    flags = graph.take(missing, net.flagged) if net.flagged else None
    return state, graph.join([graph.take(z, net.kept), flags])


def _peak(graph: Builder, net: Peak, params: Params, before: State, x: Signal) -> Tick:
    now = graph.indexed("ReduceMax", graph.math("Abs", graph.cast(x, graph.wide)), [1])
    peak = graph.node("Where", [graph.test("Greater", before, now), before, now], graph.wide)
    return peak, peak


def _blend(graph: Builder, net: Blend, params: Params, state: State, x: Signal) -> Tick:
    places = np.split(np.arange(net.in_size), [net.size, net.size + 1])
    measured, kappa, own = (graph.take(x, place) for place in places)
    blend = graph.math("Add", own, graph.math("Mul", kappa, graph.math("Sub", measured, own)))
    return state, graph.node("Where", [graph.test("Equal", kappa, 1), measured, blend], x.dtype)


def _tapped_delay(graph: Builder, net: TappedDelay, params: Params, past: State, u: Signal) -> Tick:
    if not net.is_dynamic:
        return past, u
    line, channels = graph.join([u, past]), np.arange(net.size)
    taps = np.concatenate([delay * net.size + channels for delay in net.delays])
    # Without a tap at 0 the output must not mention u, or a loop would compute its body twice.
    a = graph.take(line, taps) if 0 in net.delays else graph.take(past, taps - net.size)
    return graph.take(line, range(max(net.delays) * net.size)), a


def _preset_delay(
    graph: Builder, net: PresetDelay, params: Params, state: State, x: Signal
) -> Tick:
    p, u = graph.take(x, range(net.size)), graph.take(x, range(net.size, 2 * net.size))
    started = graph.test("Greater", state["started"], 0.5)
    a = graph.node("Where", [started, state["previous"], graph.cast(p, graph.wide)], graph.wide)
    a = graph.nan_unless(graph.finite(state["started"]), a)
    return {"previous": u, "started": graph.rows_of([1], graph.wide)}, a


def _integrator(graph: Builder, net: Integrator, params: Params, state: State, u: Signal) -> Tick:
    def advanced(a: Signal, dt: float) -> Signal:
        slope = graph.math("Sub", u, graph.math("Mul", a, net.leak))
        return graph.math("Add", a, graph.math("Mul", slope, dt))

    if net.method == "euler":
        return advanced(state, net.dt), state
    half = graph.math("Mul", state["started"], net.dt / 2)
    total = graph.math("Add", state["halfway"], graph.math("Mul", half, u))
    a = graph.math("Div", total, graph.math("Add", graph.math("Mul", half, net.leak), 1))
    return {"halfway": advanced(a, net.dt / 2), "started": graph.rows_of([1], graph.wide)}, a


def _chain(graph: Builder, net: Chain, params: Params, state: State, x: Any) -> Tick:
    states = []
    for run in _runs(graph, net, params, state):
        share, x = run(x)
        states.append(share)
    return net.join_states(states), x


def _branch(graph: Builder, net: Branch, params: Params, state: State, x: Any) -> Tick:
    states, outputs = zip(*(run(x) for run in _runs(graph, net, params, state)), strict=True)
    y = graph.math("Sum", *outputs) if net.merge == "sum" else graph.join(outputs)
    return net.join_states(states), y


def _feedback(graph: Builder, net: Feedback, params: Params, state: State, x: Any) -> Tick:
    (run,) = _runs(graph, net, params, state)
    _, y = run(graph.join([x, graph.rows_of(np.zeros(net.out_size), graph.wide)]))
    return net.join_states([run(graph.join([x, y]))[0]]), y


def _ensemble(graph: Builder, net: Ensemble, params: Params, state: State, x: Any) -> Tick:
    def member(index: int) -> Tick:
        def share(initial: Any, signal: Signal) -> Signal:
            return graph.take(signal, index * np.size(initial) + np.arange(np.size(initial)))

        own_state = jax.tree.map(share, net.member.initial_state(), state)
        return step(graph, net.member, jax.tree.map(lambda leaf: leaf[index], params), own_state, x)

    # One bound on the input can stand for a check in every layer of every member.
    bounded = _gain_bound(net.member, params) < _MOST_GAIN
    checking, graph.may_overflow = graph.may_overflow, graph.may_overflow and not bounded
    states, outputs = zip(*map(member, range(net.size)), strict=True)
    graph.may_overflow = checking
    state = jax.tree.map(lambda *signals: graph.join(signals), *states)
    y = (
        graph.math("Div", graph.math("Sum", *outputs), net.size)
        if net.average
        else graph.join(outputs)
    )
    if bounded:
        y = graph.nan_unless(graph.finite(x, _MOST_INPUT), y)
    return state, y


def _gain_bound(net: Network, params: Params) -> float:
    """No signal in plain layers passes this many times the larger of 1 and their input.

    That holds because no transfer function f has |f(n)| > max(1, |n|).
    """
    if not all(type(block) in (Dense, Activation, Select) for block in net.primitives()):
        return np.inf
    sums = [
        np.abs(leaf).reshape(len(leaf), -1).sum(axis=1).max() for leaf in jax.tree.leaves(params)
    ]
    return math.prod([2 ** len(list(net.primitives())), *(1 + float(each) for each in sums)])


def _simulator(graph: Builder, net: Simulator, params: Params, state: State, x: Any) -> Tick:
    run_members, run_peak = _runs(graph, net, params, state)
    x = graph.join([x, graph.rows_of(net.implied, graph.wide) if len(net.implied) else None])
    state, listed = run_members(x)
    width, count = net.inputs + net.outputs, net.blocks[0].out_size // net.outputs
    measured = graph.math("Mul", graph.take(x, range(net.inputs, width)), graph.take(x, [width]))
    u = graph.take(x, range(net.inputs)) if net.inputs else None
    peak_state, peak = run_peak(graph.join([u, measured]))
    bound = graph.math("Mul", graph.math("Max", peak, net.reach), BLOWN_UP)

    members = graph.indexed("Reshape", graph.cast(listed, graph.wide), [0, count, net.outputs])
    within = graph.test(
        "LessOrEqual", graph.math("Abs", members), graph.indexed("Unsqueeze", bound, [2])
    )
    sound = graph.indexed("ReduceMin", graph.cast(within, INDEX), [2])
    # Members that have blown up rank last, behind the `counted` ones.
    last = graph.constant(np.inf, graph.wide)
    kept = graph.node("Where", [graph.cast(sound, bool), members, last], graph.wide)
    ranked = graph.indexed("TopK", kept, [count], axis=1, largest=0)
    counted = graph.indexed("ReduceSum", sound, [1])
    middle = graph.math(
        "Div", graph.math("Add", counted, [[[-1] * net.outputs, [0] * net.outputs]]), 2
    )
    pair = graph.indexed("GatherElements", ranked, middle, axis=1)
    y = graph.indexed("ReduceMean", pair, [1], keepdims=0)
    y = graph.nan_unless(graph.test("Greater", graph.take(counted, 0), count // 2), y)
    return net.join_states([state, peak_state]), graph.join([y, listed]) if net.with_members else y


def _runs(graph: Builder, net: Composite, params: Params, state: State) -> list[Any]:
    shares = zip(net.blocks, net.split_params(params), net.split_state(state), strict=True)
    return [functools.partial(step, graph, *share) for share in shares]


def _working_type(graph: Builder, params: Params) -> np.dtype[Any]:
    return min(params["weight"].dtype, graph.wide, key=lambda dtype: dtype.itemsize)


_CASES: dict[type, Callable[..., Tick]] = {
    Dense: _dense,
    Activation: _activation,
    Radial: _radial,
    Graph: _graph,
    Select: _select,
    Gain: _gain,
    Rescale: _rescale,
    Repair: _repair,
    Peak: _peak,
    Blend: _blend,
    TappedDelay: _tapped_delay,
    PresetDelay: _preset_delay,
    Integrator: _integrator,
    Chain: _chain,
    Branch: _branch,
    Feedback: _feedback,
    Ensemble: _ensemble,
    Simulator: _simulator,
}
