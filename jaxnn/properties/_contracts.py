"""What every initializer must keep. A broken contract is a bug."""

import functools
import itertools
import math
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from jaxnn._numerics import default_float
from jaxnn.networks.layers import Dense
from jaxnn.properties._draws import ArrayDraws, Draws, LayerDraws
from jaxnn.properties.rules import Band, Property, Result, Verdict

_Measurements: TypeAlias = Iterator[tuple[str, float, Band]]
_Drawn: TypeAlias = LayerDraws | ArrayDraws

_STANDARD_ERRORS = 6
"""A declared moment is refuted this far out on either side, which chance reaches once in 10⁸."""

_SLACK = 0.01
"""A declared moment may also be off by this share, as a rounded constant is."""

_CHANCE = 0.05
"""The share of keys under which two small draws may agree by accident."""


def _summary(measurements: _Measurements) -> Result | None:
    """The first measurement outside its band, or else the last."""
    result = None
    for quantity, value, (low, high) in measurements:
        verdict: Verdict = "pass" if low <= value <= high else "fail"
        result = Result(verdict, quantity, float(value), (float(low), float(high)))
        if verdict == "fail":
            break
    return result


def _of_network(measure: Callable[[Draws], _Measurements]) -> Property:
    return Property(measure.__name__, "contract", lambda draws: _summary(measure(draws)))


def _of_each_layer(measure: Callable[[Any], _Measurements], arrays: bool = False) -> Property:
    # Networks share their layers' draws, and so share the results.
    known: weakref.WeakKeyDictionary[_Drawn, Result | None] = weakref.WeakKeyDictionary()

    def judge(draws: Draws) -> Result | None:
        found = None
        parts: list[_Drawn] = [*draws.layers, *(draws.arrays if arrays else [])]
        for index, drawn in enumerate(parts if draws.params is not None else []):
            if drawn not in known:
                with np.errstate(all="ignore"):
                    known[drawn] = _summary(measure(drawn))
            if result := known[drawn]:
                found = replace(result, quantity=f"{_place(index, drawn)}, {result.quantity}")
                if found.verdict == "fail":
                    break
        return found

    return Property(measure.__name__, "contract", judge)


_of_each_layer_and_array = functools.partial(_of_each_layer, arrays=True)


def _place(index: int, drawn: _Drawn) -> str:
    if isinstance(drawn, ArrayDraws):
        return drawn.name
    return f"layer {index} ({drawn.layer.in_size} -> {drawn.layer.out_size})"


def _parts(drawn: _Drawn) -> dict[str, np.ndarray]:
    """The weights and the biases, each with a row per key."""
    if isinstance(drawn, ArrayDraws):
        rows = drawn.values.reshape(len(drawn.values), -1)
        return {"weight" if drawn.reached else "parameter": rows} if rows.size else {}
    return {"weight": drawn.weight.reshape(len(drawn.weight), -1), "bias": drawn.bias}


def _fingerprints(rows: np.ndarray) -> np.ndarray:
    """A number for each row, equal only for equal rows."""
    return np.einsum("...i,i", rows.astype(float), np.random.default_rng(0).random(rows.shape[-1]))


def _band_around(declared: float, by_key: np.ndarray, slack: float) -> Band:
    # Keys are independent even where a layer's weights are not, as in an orthogonal matrix.
    margin = _STANDARD_ERRORS * by_key.std(ddof=1) / math.sqrt(len(by_key)) + slack
    return declared - margin, declared + margin


@_of_network
def runs(draws: Draws) -> _Measurements:
    """It raises no error, compiled and under `vmap` as in `train_many`."""
    yield f"errors ({draws.error})" if draws.error else "errors", bool(draws.error), (0, 0)


@_of_network
def shape(draws: Draws) -> _Measurements:
    """The weights are (out, in) and the biases (out,)."""
    for index, drawn in enumerate(draws.layers):
        found = f"W {drawn.weight.shape[1:]} and b {drawn.bias.shape[1:]}"
        yield f"{_place(index, drawn)} got {found}, misfits", not drawn.well_formed, (0, 0)


@_of_network
def reaches_weights(draws: Draws) -> _Measurements:
    """The network takes weights from it. Otherwise nothing here would be about the initializer."""
    if draws.params is not None:
        count = sum(type(block) is Dense for block in draws.net.primitives())
        count += sum(array.reached for array in draws.arrays)
        yield "layers and arrays that net.init takes from its initializer", count, (1, math.inf)


@_of_each_layer_and_array
def dtype(drawn: _Drawn) -> _Measurements:
    """They have the floating type that was asked for."""
    for part, values in _parts(drawn).items():
        wrong = values.dtype != default_float()
        yield f"{part} of {values.dtype} for {default_float()}, misfits", wrong, (0, 0)


@_of_each_layer_and_array
def finite(drawn: _Drawn) -> _Measurements:
    """None is NaN or infinite."""
    for part, values in _parts(drawn).items():
        yield f"share of {part} values not finite", 1 - np.isfinite(values).mean(), (0, 0)


@_of_each_layer_and_array
def repeatable(drawn: _Drawn) -> _Measurements:
    """The same key gives the same draw."""
    again = _parts(drawn.again())
    for part, values in _parts(drawn).items():
        changed = (values != again[part]) & ~np.isnan(values)
        yield f"share of {part} values that change under the same key", changed.mean(), (0, 0)


@_of_each_layer_and_array
def keys_differ(drawn: _Drawn) -> _Measurements:
    """Different keys give different weights."""
    if (weights := _parts(drawn).get("weight")) is None:
        return
    distinct = len(np.unique(_fingerprints(weights), equal_nan=False))
    # A few weights from a few values, such as signs, cannot differ under every key.
    fewest = len(weights) // 2 if weights.shape[1] >= 16 else 2
    yield f"distinct weights from {len(weights)} keys", distinct, (fewest, len(weights))


@_of_network
def layers_differ(draws: Draws) -> _Measurements:
    """Layers of one shape get different weights."""
    layers = [(f"layer {i}", d.weight) for i, d in enumerate(draws.layers) if d.well_formed]
    arrays = [(array.name, array.values) for array in draws.arrays if array.reached]
    pairs = (pair for kind in (layers, arrays) for pair in itertools.combinations(kind, 2))
    for (i, first), (j, second) in pairs:
        if first.shape == second.shape and first[0].size >= 16:
            a, b = first.reshape(len(first), -1), second.reshape(len(first), -1)
            suspects = a[:, 0] == b[:, 0]
            equal = (a[suspects] == b[suspects]).all(axis=1).sum() / len(a)
            yield f"share of keys with {i} and {j} equal", equal, (0, _CHANCE)


@_of_each_layer
def units_differ(drawn: LayerDraws) -> _Measurements:
    """No two units start alike."""
    units = np.sort(_fingerprints(np.dstack([drawn.weight, drawn.bias])), axis=1)
    twins = (np.diff(units, axis=1) == 0).any(axis=1)
    yield "share of keys with two equal units", twins.mean(), (0, _CHANCE)


@_of_each_layer
def bias_independent(drawn: LayerDraws) -> _Measurements:
    """The biases do not reuse the weights' key, which would make the first of each alike."""
    weight, bias = drawn.weight[:, 0, 0].astype(float), drawn.bias[:, 0].astype(float)
    if drawn.layer.in_size > 1 and not drawn.adapted and np.ptp(weight) > 0 and np.ptp(bias) > 0:
        correlation = np.corrcoef(weight, bias)[0, 1]
        yield "correlation of the first weight and bias", correlation, (-0.9, 0.9)


@_of_each_layer
def both_signs(drawn: LayerDraws) -> _Measurements:
    """Weights take both signs, unless the declared bounds or mean say that they need not."""
    claims = drawn.claims["weight"]
    two_sided = claims.bounds[0] < 0 < claims.bounds[1] if claims.bounds else not claims.mean
    positive, negative = (drawn.weight > 0).sum(), (drawn.weight < 0).sum()
    if two_sided and positive + negative:
        yield (
            "share of the weights that are positive",
            positive / (positive + negative),
            (0.01, 0.99),
        )


@_of_each_layer
def bounds(drawn: LayerDraws) -> _Measurements:
    """The declared bounds hold."""
    for part, values in _parts(drawn).items():
        if declared := drawn.claims[part].bounds:
            low, high = declared
            band = low - 1e-5 * abs(low), high + 1e-5 * abs(high)
            yield f"smallest {part}", values.min(), band
            yield f"largest {part}", values.max(), band


@_of_each_layer
def mean(drawn: LayerDraws) -> _Measurements:
    """The declared mean holds."""
    for part, values in _parts(drawn).items():
        if (declared := drawn.claims[part].mean) is not None:
            by_key = values.mean(axis=1, dtype=float)
            slack = _SLACK * abs(declared) + 1e-6 * np.abs(values).max()
            yield f"mean {part}", by_key.mean(), _band_around(declared, by_key, slack)


@_of_each_layer
def variance(drawn: LayerDraws) -> _Measurements:
    """The declared variance holds."""
    for part, values in _parts(drawn).items():
        if (declared := drawn.claims[part].variance) is not None:
            centre = values.mean(dtype=float)
            by_key = ((values - centre) ** 2).mean(axis=1)
            slack = _SLACK * declared + 1e-12 * centre**2
            yield f"{part} variance", by_key.mean(), _band_around(declared, by_key, slack)


PRECONDITIONS = (runs, shape, reaches_weights)
"""Nothing else can be judged without these, and that must not look like a pass."""

CONTRACTS = tuple(each for each in dict(globals()).values() if isinstance(each, Property))
"""All of the above, in order."""
