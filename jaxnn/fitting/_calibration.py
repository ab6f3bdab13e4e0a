"""From a regressor's held-out errors to what its intervals are made of."""

from dataclasses import replace

import numpy as np

from jaxnn._data.dependence import agreement
from jaxnn._data.outliers import without_wild
from jaxnn.fitting import _policy as policy
from jaxnn.fitting._fit import Fit
from jaxnn.models._intervals import ErrorSample
from jaxnn.models._spread import Spread, fit_curves


def calibrate(fit: Fit) -> tuple[ErrorSample | None, Spread | None]:
    """Each distinct row counts once: a heavy one tells no more of the errors elsewhere."""
    setup, rows, committee = fit.setup, fit.setup.rows, fit.committee
    if fit.held_out is None or setup.to_units is None:
        return None, None
    held, outputs = fit.held_out
    misses, predicted = setup.misses(held, outputs), setup.to_units.on_host(outputs)
    z, independent = setup.folds.x[held], float(len(np.unique(held)))
    variance, unaveraged, margin = np.zeros_like(misses), committee.unaveraged, 1.0
    if not fit.ahead:
        variance = committee.disagreement() * np.square(setup.to_units.gain)
    if rows.together is not None:
        keys = rows.together.keys[rows.places[held]]
        order = slice(None) if fit.ahead else np.argsort(keys, kind="stable")
        correlation = max(0.0, agreement(misses[order]))
        independent *= (1 - correlation) / (1 + correlation)
        # The errors of a few groups or stretches give their size only roughly, and chose the model
        # too. So they gain about one standard error, and nothing is taken off for averaging.
        unaveraged, margin = 0.0, 1 + max(independent, policy.FEWEST_INDEPENDENT) ** -0.5

    pairs = zip(misses.T, predicted.T, strict=True)
    curves = tuple(fit_curves(*pair, z, independent) for pair in pairs)
    spread = replace(_extent(fit), curves=curves)
    scale = spread.scale(predicted, z)
    return ErrorSample.of(margin * misses / scale, variance / scale**2, unaveraged), spread


def _extent(fit: Fit) -> Spread:
    """What the training rows cover. A wild value covers nothing."""
    rows = fit.setup.rows
    x = without_wild(rows.x, rows.far)
    low, high = np.fmin.reduce(x), np.fmax.reduce(x)
    low = np.where(np.equal(fit.inputs.scaling.gain, 0), high, low)
    inputs = np.flatnonzero(rows.samples.columns.amounts & ~np.isnan(low))
    ranges = zip(inputs.tolist(), low[inputs].tolist(), high[inputs].tolist(), strict=True)
    return Spread((), tuple((rows.y.min(axis=0) >= 0).tolist()), tuple(ranges))
