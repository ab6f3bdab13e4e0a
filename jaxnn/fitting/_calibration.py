"""From a regressor's held-out errors to its intervals, and to its last correction."""

from dataclasses import replace

import numpy as np

from jaxnn._data.dependence import agreement
from jaxnn._data.outliers import without_wild
from jaxnn.fitting import _policy as policy
from jaxnn.fitting._fit import Fit
from jaxnn.models._intervals import ErrorSample
from jaxnn.models._spread import Spread, fit_curves
from jaxnn.networks.wiring import Rescale


def calibrate(fit: Fit) -> tuple[ErrorSample | None, Spread | None]:
    """Each distinct row counts once: a heavy one tells no more of the errors elsewhere."""
    setup, rows, committee = fit.setup, fit.setup.rows, fit.committee
    if fit.held_out is None or setup.to_units is None:
        return None, None
    held, outputs = fit.held_out
    misses, predicted = setup.misses(held, outputs), setup.to_units.on_host(outputs)
    z, independent = setup.folds.x[held], float(len(np.unique(held)))
    variance, extent = np.zeros_like(misses), _extent(fit)
    if not fit.ahead:
        variance = committee.member_outputs.var(axis=0, dtype=float) * np.square(
            setup.to_units.gain
        )

    def spread_of(misses: np.ndarray) -> Spread:
        pairs = zip(misses.T, predicted.T, strict=True)
        curves = tuple(fit_curves(*pair, z, independent) for pair in pairs)
        spread = replace(extent, curves=curves)
        # A drift adds errors that are no smaller where the noise is low.
        return spread.never_narrow(predicted, z) if fit.ahead else spread

    if rows.together is None:
        scale = spread_of(misses).scale(predicted, z)
        misses = _as_averaged(misses, committee.unaveraged * variance, scale)
    else:
        keys = rows.together.keys[rows.places[held]]
        order = slice(None) if fit.ahead else np.argsort(keys, kind="stable")
        correlation = max(0.0, agreement(misses[order]))
        independent *= (1 - correlation) / (1 + correlation)
        # The errors of a few groups or stretches give their size only roughly, and chose the model
        # too. So they gain about one standard error, and nothing is taken off for averaging.
        misses = misses * (1 + max(independent, policy.FEWEST_INDEPENDENT) ** -0.5)
    spread = spread_of(misses)
    scale = spread.scale(predicted, z)
    # The curves were fitted to these very errors, and will suit new ones less well.
    slopes = np.array([sum(len(knots) - 1 for _, knots, _ in own) for own in spread.curves])
    optimism = 1 + policy.OPTIMISM * slopes / len(np.unique(held))
    optimism += policy.UNEVENNESS * np.log(scale).std(axis=0)
    return ErrorSample.of(optimism * misses / scale, variance / scale**2), spread


def output_scaling(fit: Fit) -> Rescale | None:
    """The way to the targets' units, shifted so that the mean prediction is the mean target.

    Training that stops early may leave them apart, by much if the targets have a heavy tail.
    """
    to_units, folds = fit.setup.to_units, fit.setup.folds
    if to_units is None or len(rows := folds.validation_rows) < len(folds.rows):
        return to_units
    misses = fit.committee.member_outputs.mean(axis=0, dtype=float) - folds.y[rows]
    return replace(to_units, offset=np.average(misses, axis=0, weights=folds.weight[rows]))


def _as_averaged(misses: np.ndarray, variance: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """A mean errs less than its members, by their `variance` (Krogh and Vedelsby 1995).

    That is a large share where the noise is low, so it is taken among rows of like `scale`.
    """
    averaged = misses.copy()
    bands = int(np.clip(len(misses) // policy.BAND_ROWS, 1, policy.MOST_BANDS))
    for output, own in enumerate(scale.T):
        for rows in np.array_split(np.argsort(own, kind="stable"), bands):
            square = np.sum((misses[rows, output] / own[rows]) ** 2)
            share = np.sum(variance[rows, output] / own[rows] ** 2) / square if square else 0
            averaged[rows, output] *= np.sqrt(max(1 - share, policy.LEAST_LEFT))
    return averaged


def _extent(fit: Fit) -> Spread:
    """What the training rows cover. Those that lie far out cover only their own values."""
    rows = fit.setup.rows
    x = without_wild(rows.x, rows.far)
    low, high = np.fmin.reduce(x), np.fmax.reduce(x)
    low = np.where(np.equal(fit.inputs.scaling.gain, 0), high, low)
    inputs = np.flatnonzero(rows.samples.columns.amounts & ~np.isnan(low))
    ranges = list(zip(inputs.tolist(), low[inputs].tolist(), high[inputs].tolist(), strict=True))
    for index, found in rows.far.items():
        codes = np.unique(rows.samples.x[np.intersect1d(found.rows, rows.places), index])
        ranges += [(index, code, code) for code in codes.tolist()]
    return Spread((), tuple((rows.y.min(axis=0) >= 0).tolist()), tuple(ranges))
