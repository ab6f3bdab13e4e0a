"""How far off a simulator is, on ticks that it was not trained on, by the distance ahead."""

import functools

import jax
import numpy as np

from jaxnn.identification.pieces import Pieces
from jaxnn.networks.protocol import Network
from jaxnn.networks.simulators import memory_length, steered
from jaxnn.numerics import Params

_MOST_RUNS = 256
_MOST_TICKS = 200_000


def errors_ahead(
    net: Network, params: Params, pieces: Pieces, member_folds: np.ndarray, folds: int
) -> list[np.ndarray]:
    """Scaled errors, (count, outputs), for 1, 2, 3 to 4, 5 to 8, ... ticks after a measurement."""
    lead, length = pieces.lead, pieces.y.shape[1] - pieces.lead
    longest = min(length, 4 * pieces.horizon) if pieces.horizon else length
    found: list[list[np.ndarray]] = [[] for _ in range((longest - 1).bit_length() + 1)]
    steerable = memory_length(net) is not None
    # Many short runs measure the first ticks, and fewer long ones the rest.
    for span in {min(longest, 32), longest} if steerable else {length}:
        count = int(
            np.clip(_MOST_TICKS // (lead + span), 1, 8 * _MOST_RUNS if span <= 32 else _MOST_RUNS)
        )
        origins = np.argwhere(pieces.stretch[:, lead : None if steerable else lead + 1] >= 0)
        piece, first = origins[np.unique(np.linspace(0, len(origins) - 1, count).astype(int))].T
        tick = first[:, None] + np.arange(lead + span)
        where = piece[:, None], np.minimum(tick, lead + length - 1)
        pull = np.broadcast_to(np.arange(lead + span) < lead, tick.shape)
        x = np.concatenate([pieces.u[where], pieces.y[where], pull[..., None]], axis=2)
        ahead = np.ceil(np.log2(np.arange(1, span + 1))).astype(int)
        for member, fold in enumerate(member_folds):
            own = jax.tree.map(functools.partial(np.take, indices=member, axis=0), params)
            errors = (np.asarray(steered(net).simulate(own, x)[1]) - pieces.y[where])[:, lead:]
            held = (pieces.held_out(fold, folds)[where] & (tick < lead + length))[:, lead:]
            held &= np.isfinite(errors).all(axis=2)
            for index, pool in enumerate(found):
                pool.append(errors[held & (ahead == index if steerable else True)])
    pools = [np.concatenate(pool) for pool in found]
    return pools if steerable else pools[:1]
