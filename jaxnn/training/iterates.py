"""Optimizers that take their gradients at one point, and give another as their answer.

Schedule-free ones answer with an average, Lookahead with its slow weights, and SAM with the
weights from before its adversarial steps. The training loop sees only the answer.
"""

from typing import Any, NamedTuple

import jax
import optax
from optax import contrib

from jaxnn.numerics import Params

_TWO_POINTS = (contrib.ScheduleFreeState, contrib.SAMState, optax.LookaheadState)


class Iterate(NamedTuple):
    """The state of such an optimizer, with the `point` that it updates."""

    point: Params
    state: optax.OptState


def parts_of(state: optax.OptState, kinds: Any) -> list[Any]:
    """The outermost states of these `kinds`, however the optimizer is chained or wrapped."""
    nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, kinds))
    return [node for node in nodes if isinstance(node, kinds)]


def with_point(state: optax.OptState, params: Params) -> optax.OptState:
    """A new optimizer's `state`, as an `Iterate` if it needs a point of its own."""
    if parts_of(state, optax.LookaheadState):
        return Iterate(optax.LookaheadParams.init_synced(params), state)
    return Iterate(params, state) if parts_of(state, _TWO_POINTS) else state


def answer(point: Params, state: optax.OptState) -> Params:
    """The parameters to evaluate and to keep."""
    if isinstance(point, optax.LookaheadParams):
        return point.slow
    for part in parts_of(state, _TWO_POINTS):
        if isinstance(part, contrib.ScheduleFreeState):
            point = _where_present(lambda y, z, b=part.b1: (y - (1 - b) * z) / b, point, part.z)
            continue
        if part.cache is not None:
            away = part.steps_since_sync > 0
            point = _where_present(
                lambda now, before, away=away: jax.numpy.where(away, before, now), point, part.cache
            )
        point = answer(point, part.opt_state)
    return point


def _where_present(combine: Any, point: Params, others: Params) -> Params:
    """`combine` each parameter with its counterpart, unless a mask hides it from the optimizer."""
    return jax.tree.map(
        lambda own, other: own if isinstance(other, optax.MaskedNode) else combine(own, other),
        point,
        others,
    )
