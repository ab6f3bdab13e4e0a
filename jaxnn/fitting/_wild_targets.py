"""Set aside a target that no model of the other rows comes near, and fit again without it."""

from dataclasses import replace

import numpy as np

from jaxnn._data.outliers import standing_alone
from jaxnn._engine.programs import map_rows
from jaxnn.fitting import _policy as policy
from jaxnn.fitting._calibration import calibrate
from jaxnn.fitting._fit import Fit
from jaxnn.fitting._rows import Rows


def without_wild_targets(fit: Fit) -> Fit:
    """A wild target spoils its neighbours' errors too, so only a fit without it can confirm it."""
    setup, rows = fit.setup, fit.setup.rows
    if fit.held_out is None or setup.to_units is None:
        return fit
    misses = _all_misses(fit)
    suspects = _suspects(misses, rows.y)
    suspects = suspects[~_excused(rows, suspects, misses[suspects])]
    # Where the other targets are all alike, the rare one is what there is to learn.
    if not suspects.size or not np.ptp(np.delete(rows.y, suspects, axis=0), axis=0).any():
        return fit
    clean = Fit.to(rows.without(suspects), setup.choices)
    misses = _predicted(clean, rows.x[suspects]) - rows.y[suspects]
    if not (wild := _confirmed(clean, rows.x[suspects], misses)).any():
        return fit
    if not wild.all():  # The others only lay next to a wild one.
        suspects, misses = suspects[wild], misses[wild]
        clean = Fit.to(rows.without(suspects), setup.choices)
    places = rows.places[suspects]
    if fit.set_aside:
        places, misses = np.r_[fit.set_aside[0], places], np.vstack([fit.set_aside[1], misses])
    clean = replace(clean, set_aside=(places, misses))
    # A smaller error may have been hidden by the damage that this one did.
    return without_wild_targets(clean) if len(places) < policy.MOST_SET_ASIDE else clean


def _suspects(misses: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The rows whose errors stand alone, or lead the others and rival the targets' spread."""
    found = []
    for sizes, targets in zip(np.abs(misses).T, y.T, strict=True):
        leading = standing_alone(sizes, chance=1, ratio=policy.SUSPECT_RATIO)
        large = leading.size and 2 * sizes[leading].min() > np.delete(targets, leading).std()
        found.append(leading if large else standing_alone(sizes))
    return np.unique(np.concatenate(found))


def _excused(rows: Rows, suspects: np.ndarray, misses: np.ndarray) -> np.ndarray:
    """Where an input is missing or beyond all others, any model may miss by much."""
    if not suspects.size:
        return np.zeros(0, bool)
    others, x = rows.without(suspects), rows.x[suspects]
    known = (np.fmin.reduce(others.x) <= x) & (x <= np.fmax.reduce(others.x))
    known = known[:, ~np.isnan(others.x).all(axis=0)]
    return ~known.all(axis=1) & (2 * np.abs(misses) <= np.ptp(others.y, axis=0)).all(axis=1)


def _confirmed(clean: Fit, x: np.ndarray, misses: np.ndarray) -> np.ndarray:
    """Which of the `misses` at `x` lie far beyond all held-out ones, and beyond their tail.

    Uneven noise and remote rows make that tail look heavy, though the noise has none. So it is also
    judged relative to the local noise, and from the errors of the model that has seen the rows.
    """
    rows, (_, spread) = clean.setup.rows, calibrate(clean)
    x, sizes = np.vstack([x, rows.x]), np.abs(np.vstack([misses, _all_misses(clean)]))
    predicted = _predicted(clean, x)
    local = sizes / (spread.scale(predicted, clean.inputs.on_host(x)) if spread else 1)
    seen = np.abs(np.vstack([misses, predicted[len(misses) :] - rows.y]))
    wild = []
    for own, own_local, own_seen in zip(sizes.T, local.T, seen.T, strict=True):
        wild.append(standing_alone(own))
        for view, ratio in zip((own_local, own_seen), policy.WILD_RATIOS, strict=True):
            wild.append(np.intersect1d(standing_alone(own, 1, ratio), standing_alone(view)))
    return np.isin(np.arange(len(misses)), np.concatenate(wild))


def _all_misses(fit: Fit) -> np.ndarray:
    """Held out where a row ever was. Among so many that it was not, one row hardly pulls."""
    setup, held = fit.setup, fit.setup.folds.validation_rows
    misses = np.empty_like(setup.rows.y)
    misses[held] = setup.misses(held, fit.committee.outputs)
    if (others := np.delete(setup.folds.rows, held)).size:
        misses[others] = _predicted(fit, setup.rows.x[others]) - setup.rows.y[others]
    return misses


def _predicted(fit: Fit, x: np.ndarray) -> np.ndarray:
    net, params = fit.committee.network()
    outputs = map_rows(lambda z: net.apply(params, z), fit.inputs.on_host(x))
    return outputs if fit.setup.to_units is None else fit.setup.to_units.on_host(outputs)
