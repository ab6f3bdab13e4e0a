"""How far off a simulator is, on ticks that it was not trained on, by the distance ahead."""

import functools

import jax
import numpy as np

from jaxnn.identification.closing import Members
from jaxnn.identification.pieces import FOLDS, Pieces
from jaxnn.networks.network import Network
from jaxnn.networks.steering import memory_length, steered

_SHORT_RUN = 32
_TICKS_TO_RUN = 100_000
_FEWEST_ERRORS = 100
_BLOWN_UP = 10  # standard deviations of the output


def errors_ahead(
    net: Network, trained: Members, pieces: Pieces
) -> tuple[Members, list[np.ndarray]]:
    """Start free runs all over the records.

    Returns:
        The members that never blew up, unless most did; and scaled errors, (count, outputs), for
        1, 2, 3 to 4, 5 to 8, ... ticks after the last measurement.
    """
    length, steerable = pieces.y.shape[1] - pieces.lead, memory_length(net) is not None
    longest = min(length, 4 * pieces.horizon) if pieces.horizon else length
    # Many short runs measure the first ticks, and fewer long ones the rest.
    spans = sorted({min(longest, _SHORT_RUN), longest}) if steerable else [length]
    runs = [_runs(net, trained, pieces, span, steerable) for span in spans]
    errors, ahead, fold = (np.concatenate(parts, axis=-1) for parts in zip(*runs, strict=True))

    steady = np.all(np.abs(errors) < _BLOWN_UP, axis=(1, 2))
    if 2 * steady.sum() >= len(steady):
        trained, errors = trained.select(steady), errors[steady]
    held = [(each, fold == each) for each in np.unique(trained.folds)]
    sizes = np.hstack(
        [np.median(errors[trained.folds == each][..., where], axis=0) for each, where in held]
    )
    sizes = np.nan_to_num(sizes.T, nan=_BLOWN_UP).clip(-_BLOWN_UP, _BLOWN_UP)
    if not steerable:
        return trained, [sizes]
    doublings = np.ceil(np.log2(np.concatenate([ahead[where] for _, where in held])))
    pools: list[np.ndarray] = []
    for doubling in range(int(doublings.max()) + 1):
        pool = sizes[doublings == doubling]
        pools.append(pool if len(pool) >= _FEWEST_ERRORS else np.concatenate([*pools[-1:], pool]))
    return trained, pools


def with_drift(pools: list[np.ndarray], pieces: Pieces) -> list[np.ndarray]:
    """The errors of an integrating plant, which past one stretch grow in proportion to time.

    Longer runs would cross ticks whose drift the training has absorbed, and look too good.
    """
    trusted = pools[: int(pieces.counted.sum() // FOLDS).bit_length()]
    return [*trusted, 2 * trusted[-1]]


def _runs(
    net: Network, trained: Members, pieces: Pieces, span: int, anywhere: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each simulated tick: errors (members, outputs, ticks), its distance ahead, its fold."""
    lead, end = pieces.lead, pieces.y.shape[1]
    origins = np.argwhere(pieces.counted[:, lead : None if anywhere else lead + 1])
    count = min(len(origins), max(1, _TICKS_TO_RUN // (lead + span)))
    piece, first = origins[np.linspace(0, len(origins) - 1, count).astype(int)].T
    tick = first[:, None] + np.arange(lead + span)
    where, ahead = (piece[:, None], np.minimum(tick, end - 1)), tick - first[:, None] - lead + 1
    x = np.concatenate([pieces.u[where], pieces.y[where], (ahead < 1)[..., None]], axis=2)
    counted = (ahead >= 1) & (tick < end) & pieces.counted[where]

    def errors(member: int) -> np.ndarray:
        params = jax.tree.map(functools.partial(np.take, indices=member, axis=0), trained.params)
        return (np.asarray(steered(net).simulate(params, x)[1]) - pieces.y[where])[counted].T

    every = np.stack([errors(member) for member in range(len(trained.folds))])
    return every, ahead[counted], pieces.stretch[where][counted]
