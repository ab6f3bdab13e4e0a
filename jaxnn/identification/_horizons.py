"""How far off a simulator is, on ticks that it was not trained on, by the distance ahead."""

from typing import NamedTuple

import numpy as np

from jaxnn._numerics import default_float
from jaxnn.identification import _policy as policy
from jaxnn.identification._pieces import Pieces
from jaxnn.networks._simulator import memory_length, steered
from jaxnn.training._members import Members, evaluate_members
from jaxnn.training.problem import Problem


class Pool(NamedTuple):
    """Scaled errors, (count, outputs), from `nearest` to `farthest` ticks ahead."""

    errors: np.ndarray
    nearest: int
    farthest: int


def errors_ahead(trained: Members, pieces: Pieces) -> tuple[Members, list[Pool]]:
    """Start free runs all over the records.

    Returns:
        The members that never blew up, unless most did; and the errors 1, 2, 3 to 4, 5 to 8,
        ... ticks after the last measurement.
    """
    length, steerable = pieces.y.shape[1] - pieces.lead, memory_length(trained.net) is not None
    longest = min(length, policy.HORIZONS_MEASURED * pieces.horizon) if pieces.horizon else length
    spans = sorted({min(longest, policy.SHORT_RUN), longest}) if steerable else [length]
    runs = [_runs(trained, pieces, span, steerable) for span in spans]
    errors, lost, ahead, fold = (
        np.concatenate(parts, axis=-1) for parts in zip(*runs, strict=True)
    )

    worst = policy.WORST_DEVIATION
    steady = np.all(np.abs(errors) < worst, axis=(1, 2))
    if 2 * steady.sum() >= len(steady):
        trained, errors = trained[steady], errors[steady]
    own = trained.labels["fold"]
    held = [(own == each, fold == each) for each in np.unique(own)]
    sizes = np.hstack([np.median(errors[members][..., where], axis=0) for members, where in held])
    sizes = np.nan_to_num(sizes.T, nan=worst).clip(-worst, worst)
    order = np.concatenate([np.flatnonzero(where) for _, where in held])
    ahead, measured = ahead[order], ~lost[:, order]
    doublings = np.ceil(np.log2(ahead)).astype(int) * steerable
    if not measured.any(axis=1).all():
        raise ValueError(
            "An output is lost in all the stretches that were held out, so its error is unknown. "
            f"Pass members={policy.FOLDS} or more, or leave that output out."
        )
    pools = []
    for rows in zip(*(_pooled(doublings, each) for each in measured), strict=True):
        # The outputs share one table, so the errors of one that was often lost are repeated.
        count, distances = max(map(len, rows)), ahead[np.concatenate(rows)]
        places = np.column_stack([each[np.arange(count) * len(each) // count] for each in rows])
        errors = np.take_along_axis(sizes, places, axis=0)
        pools.append(Pool(errors, int(distances.min()), int(distances.max())))
    return trained, pools


def _pooled(doublings: np.ndarray, measured: np.ndarray) -> list[np.ndarray]:
    """For each doubling of the distance, the rows of one output's errors."""
    pools: list[np.ndarray] = []
    nearest = doublings[measured].min()
    for doubling in range(doublings.max() + 1):
        pool = np.flatnonzero(measured & (doublings == max(doubling, nearest)))
        enough = len(pool) >= policy.FEWEST_ERRORS or doubling <= nearest
        pools.append(pool if enough else np.concatenate([pools[-1], pool]))
    return pools


def with_drift(pools: list[np.ndarray], pieces: Pieces) -> list[np.ndarray]:
    """The errors of an integrating plant, which past one stretch grow in proportion to time.

    Longer runs would cross ticks whose drift the training has absorbed, and look too good.
    """
    trusted = pools[: int(pieces.counted.sum() // policy.FOLDS).bit_length()]
    return [*trusted, 2 * trusted[-1]]


def _runs(trained: Members, pieces: Pieces, span: int, anywhere: bool) -> tuple[np.ndarray, ...]:
    """Along the simulated ticks: each member's errors, what is lost, the distance, and the fold."""
    lead, end = pieces.lead, pieces.y.shape[1]
    origins = np.argwhere(pieces.ready[:, lead:])
    if not anywhere or not len(origins):
        origins = np.argwhere(np.ones((len(pieces.y), 1)))
    count = min(len(origins), max(1, policy.TICKS_TO_RUN // (lead + span)))
    piece, first = origins[np.linspace(0, len(origins) - 1, count).astype(int)].T
    tick = first[:, None] + np.arange(lead + span)
    where, ahead = (piece[:, None], np.minimum(tick, end - 1)), tick - first[:, None] - lead + 1
    y = pieces.guessed[where]
    x = np.concatenate([pieces.u[where], y, (ahead < 1)[..., None]], axis=2)
    counted = (ahead >= 1) & (tick < end) & pieces.counted[where]
    outputs, _ = evaluate_members(
        trained, Problem(steered(trained.net), x.astype(default_float()), y)
    )
    errors, lost = (outputs - y)[:, counted].swapaxes(1, 2), np.isnan(pieces.y[where][counted]).T
    return errors, lost, ahead[counted], pieces.stretch[where][counted]
