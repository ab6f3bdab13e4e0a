"""Lone wild samples of an output, such as -999 or a slipped decimal point.

Three views of a signal each give every sample a size, and a spike's size stands alone: how far it
lies from the median, how far from both its neighbours, and how far from what its neighbours and
the inputs predict. Each view is finer than the last, and needs the coarser spikes out of the way.
"""

import functools
from collections.abc import Callable

import numpy as np

from jaxnn._data.outliers import far_out, standing_alone
from jaxnn.identification import _policy as policy

_alone = functools.partial(standing_alone, chance=policy.SPIKE_CHANCE)


def find_spikes(records: list[tuple[np.ndarray, np.ndarray]], max_lag: int) -> np.ndarray:
    """Which outputs are spikes, (ticks, channels), for the records laid end to end."""
    ends = np.cumsum([len(y) for _, y in records])
    # A lost tick after each record keeps it apart from the next.
    u, y = (np.insert(np.concatenate(each), ends, np.nan, 0) for each in zip(*records, strict=True))
    affordable = ends[-1] // (policy.SPIKE_ROWS_PER_TERM * max(1, u.shape[1]))
    longest = min(max_lag, affordable, policy.MOST_TAPS // max(1, u.shape[1]))
    # Long delays leave the first ticks of a record untested, so short ones are tried too.
    delays = sorted({min(longest, policy.FIRST_ORDER), longest}) if u.size else [0]
    views: list[Callable[[np.ndarray], np.ndarray]] = [wild_ticks, _jumping]
    views += [functools.partial(_unexplained, u, each) for each in delays]
    kept = y.copy()
    for signal in kept.T:
        for view in views:
            for _ in range(policy.SPIKE_ROUNDS):
                found = view(signal)
                if not len(found := found[~_provoked(u, signal, found, max_lag)]):
                    break
                signal[found] = np.nan
    return np.delete(np.isnan(kept) & ~np.isnan(y), ends + np.arange(len(ends)), 0)


def wild_ticks(y: np.ndarray) -> np.ndarray:
    """The ticks whose values lie far beyond all others. A logger's code may occur several times."""
    found = far_out(y, policy.SPIKE_SHARE)
    return found.rows if found else np.zeros(0, int)


def _jumping(y: np.ndarray) -> np.ndarray:
    """The ticks at which the signal leaps away and straight back. A step leaps only once."""
    ticks = np.flatnonzero(~np.isnan(y))
    slopes = np.diff(y[ticks]) / np.diff(ticks)
    sizes = np.minimum(np.abs(slopes[:-1]), np.abs(slopes[1:]))
    found = _alone_locally(sizes, _resolution(y))
    return ticks[1 + found[slopes[found] * slopes[found + 1] < 0]]


def _unexplained(u: np.ndarray, delays: int, y: np.ndarray) -> np.ndarray:
    """The tick that a linear fit on both its neighbours and the inputs misses by far.

    Once a spike is replaced by that fit, its neighbours fit too. Those of a real event do not.
    """
    side, floor, nothing = policy.SPIKE_NEIGHBOURS, _resolution(y), np.zeros(0, int)
    y, u = y - np.nanmedian(y), u - np.nanmedian(u, axis=0)
    terms = [(y, d) for d in range(-side, side + 1) if d]
    terms += [(channel, d) for channel in u.T for d in range(-side, delays + 1)]
    usable = ~np.isnan(y + sum(np.roll(signal, d) for signal, d in terms))
    if usable.sum() < max(policy.FEWEST_TICKS, policy.ROWS_PER_TERM * len(terms)):
        return nothing

    def fit(rows: np.ndarray) -> np.ndarray:
        t = np.flatnonzero(rows)[:: 1 + rows.sum() // policy.SPIKE_ROWS]
        design = np.column_stack([*(s.take(t - d, mode="wrap") for s, d in terms), np.ones(len(t))])
        size = np.maximum(np.abs(design).max(axis=0), np.finfo(float).tiny)
        return np.linalg.lstsq(design / size, y[t], rcond=1e-9)[0] / size

    def errors(weights: np.ndarray) -> np.ndarray:
        fitted = sum(w * np.roll(s, d) for w, (s, d) in zip(weights[:-1], terms, strict=True))
        return np.where(usable, y - fitted - weights[-1], 0)

    # The worst ticks, with their neighbours, stay out of the fit that judges them.
    sizes, others, suspects = np.abs(errors(fit(usable))), usable.copy(), []
    for _ in range(policy.SPIKE_SUSPECTS):
        suspects.append(worst := int(np.argmax(sizes * others)))
        others[max(0, worst - side) : worst + side + 1] = False
    weights = fit(others)
    missed = errors(weights)[suspects]
    y[suspects] -= missed
    sizes = np.abs(errors(weights))
    sizes[suspects] = np.abs(missed)
    found = np.flatnonzero(usable)[_alone_locally(sizes[usable], floor)]
    lone = [t for t in found if t in suspects and np.sum(np.abs(found - t) <= side) == 1]
    return np.array(lone, int)


def _alone_locally(sizes: np.ndarray, floor: float) -> np.ndarray:
    """A plant's own large errors come in bursts, so each counts relative to those around it."""
    if not len(sizes):
        return np.zeros(0, int)
    sizes, side = np.maximum(sizes, floor), np.ones(policy.SPIKE_SURROUNDINGS)
    weights = np.r_[side, 0, side] / (2 * len(side))
    around = np.convolve(np.pad(sizes, len(side), "median"), weights, "valid")
    return _alone(sizes / np.maximum(around, np.median(sizes)))


def _provoked(u: np.ndarray, y: np.ndarray, ticks: np.ndarray, max_lag: int) -> np.ndarray:
    """Which `ticks` may be the response to an exceptional input, or step in an input."""
    if not len(ticks) or not u.size:
        return np.zeros(len(ticks), bool)
    drive = np.abs(np.hstack([u - np.nanmedian(u, axis=0), u - np.roll(u, 1, axis=0)]))
    drive = np.nan_to_num(drive)
    # Each tick may have an impulse of its own, which is a step up and a step down.
    ordinary = np.sort(drive, axis=0)[max(0, len(drive) - 1 - 2 * len(ticks))]
    recent = np.array([drive[max(0, t - max_lag) : t + 1].max(axis=0) for t in ticks])
    excess = np.max(recent / np.maximum(ordinary, 1e-9 * recent + 1e-300), axis=1)
    distance = np.abs(y - np.nanmedian(y))
    reach = np.nanmax(np.delete(distance, ticks), initial=1e-9 * distance[ticks].max())
    plausible = distance[ticks] <= policy.IMPULSE_GAIN * reach * excess**policy.IMPULSE_POWER
    return (excess > policy.IMPULSE) & plausible


def _resolution(y: np.ndarray) -> float:
    """The smallest difference that means anything: one count of the sensor, or round-off."""
    levels = np.unique(y[~np.isnan(y)])
    return max(np.diff(levels).min(), 1e-6 * np.ptp(levels)) if len(levels) > 1 else 1.0
