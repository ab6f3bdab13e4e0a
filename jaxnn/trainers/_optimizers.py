"""One way to call all of Optax's optimizers.

Some take their gradients at one point and give another as their answer: schedule-free ones an
average, Lookahead its slow weights, and SAM the weights from before its adversarial steps. The
training loop sees only the answer.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from optax import GradientTransformationExtraArgs, OptState, contrib

from jaxnn._numerics import Params

_TWO_POINTS = (contrib.ScheduleFreeState, contrib.SAMState, optax.LookaheadState)


class Iterate(NamedTuple):
    """The state of an optimizer whose answer is not the `point` that it updates."""

    point: Params
    state: OptState


def start(optimizer: GradientTransformationExtraArgs, params: Params) -> OptState:
    """The optimizer's first state."""
    state = optimizer.init(params)
    if _parts(state, contrib.DifferentiallyPrivateAggregateState):
        raise ValueError(
            "Differentially private optimizers need a gradient for each example, and batches drawn "
            "as their guarantee assumes. jaxnn gives neither. Use net.apply in a loop of your own."
        )
    if _parts(state, optax.LookaheadState):
        return Iterate(optax.LookaheadParams.init_synced(params), state)
    return Iterate(params, state) if _parts(state, _TWO_POINTS) else state


def gradient_point(params: Params, state: OptState) -> Params:
    """Where the optimizer wants its next gradient."""
    point = state.point if isinstance(state, Iterate) else params
    return point.fast if isinstance(point, optax.LookaheadParams) else point


def update(
    optimizer: GradientTransformationExtraArgs,
    params: Params,
    state: OptState,
    gradient: Params,
    loss: Array,
    cost: Callable[[Params], Array],
) -> tuple[Params, OptState]:
    """The next parameters and state."""
    # Line searches and plateau schedules ask for the first three, and refuse any others.
    extras: dict[str, Any] = {"value": loss, "grad": gradient, "value_fn": cost}
    if _parts(state, contrib.SophiaState):
        extras["obj_fn"] = cost
    if _parts(state, contrib.SAMState):
        extras = {"grad_fn": lambda params, _: jax.grad(cost)(params)}
    point, inner = state if isinstance(state, Iterate) else (params, state)
    updates, inner = optimizer.update(gradient, inner, point, **extras)
    point = optax.apply_updates(point, updates)
    if isinstance(state, Iterate):
        return _answer(point, inner), Iterate(point, inner)
    return point, inner


def _answer(point: Params, state: OptState) -> Params:
    if isinstance(point, optax.LookaheadParams):
        return point.slow
    for part in _parts(state, _TWO_POINTS):
        is_sam = isinstance(part, contrib.SAMState)
        point = _before_ascent(point, part) if is_sam else _average(point, part)
    return point


def _average(point: Params, state: contrib.ScheduleFreeState) -> Params:
    return _unless_masked(lambda y, z: (y - (1 - state.b1) * z) / state.b1, point, state.z)


def _before_ascent(point: Params, state: contrib.SAMState) -> Params:
    if state.cache is not None:
        away = state.steps_since_sync > 0
        point = _unless_masked(lambda now, old: jnp.where(away, old, now), point, state.cache)
    return _answer(point, state.opt_state)


def _unless_masked(combine: Callable[[Array, Array], Array], point: Params, kept: Params) -> Params:
    return jax.tree.map(
        lambda own, other: own if isinstance(other, optax.MaskedNode) else combine(own, other),
        point,
        kept,
    )


def _parts(state: OptState, kinds: type | tuple[type, ...]) -> list[Any]:
    """The outermost states of these `kinds`, however the optimizer is chained or wrapped."""
    nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, kinds))
    return [node for node in nodes if isinstance(node, kinds)]
