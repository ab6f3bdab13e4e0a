"""Set aside a target that no model of the other rows comes near, and fit again without it."""

from dataclasses import replace

import numpy as np

from jaxnn._data.outliers import standing_alone
from jaxnn._engine.programs import map_rows
from jaxnn.fitting import _policy as policy
from jaxnn.fitting._calibration import calibrate
from jaxnn.fitting._fit import Fit


def without_wild_targets(fit: Fit) -> Fit:
    """A wild target spoils its neighbours' errors too, so only a fit without it can confirm it."""
    setup, rows = fit.setup, fit.setup.rows
    if fit.held_out is None or setup.to_units is None:
        return fit
    suspects = _suspects(_all_misses(fit), rows.y)
    # Where the other targets are all alike, the rare one is what there is to learn.
    if not suspects.size or not np.ptp(np.delete(rows.y, suspects, axis=0), axis=0).any():
        return fit
    clean = Fit.to(rows.without(suspects), setup.choices)
    misses = _predicted(clean, rows.x[suspects]) - rows.y[suspects]
    if not _confirmed(clean, rows.x[suspects], misses):
        return fit
    places = rows.places[suspects]
    if fit.set_aside:
        places, misses = np.r_[fit.set_aside[0], places], np.vstack([fit.set_aside[1], misses])
    clean = replace(clean, set_aside=(places, misses))
    # A smaller error may have been hidden by the damage that this one did.
    return without_wild_targets(clean) if len(places) < policy.MOST_SET_ASIDE else clean


def _suspects(misses: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The rows whose errors stand alone, or lead the others and pass the targets' own spread."""
    found = []
    for sizes, targets in zip(np.abs(misses).T, y.T, strict=True):
        leading = standing_alone(sizes, chance=1, ratio=policy.SUSPECT_RATIO)
        large = leading.size and sizes[leading].min() > np.delete(targets, leading).std()
        found.append(leading if large else standing_alone(sizes))
    return np.unique(np.concatenate(found))


def _confirmed(clean: Fit, x: np.ndarray, misses: np.ndarray) -> bool:
    """Whether the `misses` at `x` stand alone, as they are or for the noise where they lie."""
    x, sizes = np.vstack([x, clean.setup.rows.x]), np.abs(np.vstack([misses, _all_misses(clean)]))
    _, spread = calibrate(clean)
    scale = spread.scale(_predicted(clean, x), clean.inputs.on_host(x)) if spread else 1
    alone = [standing_alone(each) for each in sizes.T]
    for own, scaled in zip(sizes.T, (sizes / scale).T, strict=True):
        alone.append(np.intersect1d(standing_alone(own, chance=1), standing_alone(scaled)))
    return bool(np.isin(np.arange(len(misses)), np.concatenate(alone)).all())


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
