"""How far off a simulator is, on ticks that it was not trained on, by the distance ahead."""

import numpy as np

from jaxnn._numerics import default_float
from jaxnn.identification import _policy as policy
from jaxnn.identification._pieces import Pieces
from jaxnn.networks._simulator import memory_length, steered
from jaxnn.training._members import Members, evaluate_members
from jaxnn.training.problem import Problem


def errors_ahead(trained: Members, pieces: Pieces) -> tuple[Members, list[np.ndarray]]:
    """Start free runs all over the records.

    Returns:
        The members that never blew up, unless most did; and scaled errors, (count, outputs), for
        1, 2, 3 to 4, 5 to 8, ... ticks after the last measurement.
    """
    length, steerable = pieces.y.shape[1] - pieces.lead, memory_length(trained.net) is not None
    longest = min(length, policy.HORIZONS_MEASURED * pieces.horizon) if pieces.horizon else length
    spans = sorted({min(longest, policy.SHORT_RUN), longest}) if steerable else [length]
    runs = [_runs(trained, pieces, span, steerable) for span in spans]
    errors, ahead, fold = (np.concatenate(parts, axis=-1) for parts in zip(*runs, strict=True))

    worst = policy.WORST_DEVIATION
    steady = np.all(np.abs(errors) < worst, axis=(1, 2))
    if 2 * steady.sum() >= len(steady):
        trained, errors = trained[steady], errors[steady]
    own = trained.labels["fold"]
    held = [(own == each, fold == each) for each in np.unique(own)]
    sizes = np.hstack([np.median(errors[members][..., where], axis=0) for members, where in held])
    sizes = np.nan_to_num(sizes.T, nan=worst).clip(-worst, worst)
    if not steerable:
        return trained, [sizes]
    doublings = np.ceil(np.log2(np.concatenate([ahead[where] for _, where in held])))
    pools: list[np.ndarray] = []
    for doubling in range(int(doublings.max()) + 1):
        pool = sizes[doublings == doubling]
        enough = len(pool) >= policy.FEWEST_ERRORS
        pools.append(pool if enough else np.concatenate([*pools[-1:], pool]))
    return trained, pools


def with_drift(pools: list[np.ndarray], pieces: Pieces) -> list[np.ndarray]:
    """The errors of an integrating plant, which past one stretch grow in proportion to time.

    Longer runs would cross ticks whose drift the training has absorbed, and look too good.
    """
    trusted = pools[: int(pieces.counted.sum() // policy.FOLDS).bit_length()]
    return [*trusted, 2 * trusted[-1]]


def _runs(
    trained: Members, pieces: Pieces, span: int, anywhere: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each simulated tick: errors (members, outputs, ticks), its distance ahead, its fold."""
    lead, end = pieces.lead, pieces.y.shape[1]
    origins = np.argwhere(pieces.counted[:, lead : None if anywhere else lead + 1])
    count = min(len(origins), max(1, policy.TICKS_TO_RUN // (lead + span)))
    piece, first = origins[np.linspace(0, len(origins) - 1, count).astype(int)].T
    tick = first[:, None] + np.arange(lead + span)
    where, ahead = (piece[:, None], np.minimum(tick, end - 1)), tick - first[:, None] - lead + 1
    x = np.concatenate([pieces.u[where], pieces.y[where], (ahead < 1)[..., None]], axis=2)
    counted = (ahead >= 1) & (tick < end) & pieces.counted[where]
    problem = Problem(steered(trained.net), x.astype(default_float()), pieces.y[where])
    outputs, _ = evaluate_members(trained, problem)
    errors = (outputs - problem.y)[:, counted].swapaxes(1, 2)
    return errors, ahead[counted], pieces.stretch[where][counted]
