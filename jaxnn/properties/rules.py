"""What a property is, how its verdict is reached, and how a plain function becomes one."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import jax
import numpy as np

from jaxnn._numerics import Params
from jaxnn.networks.network import Network
from jaxnn.properties._draws import Draws

Band: TypeAlias = tuple[float, float]
Verdict: TypeAlias = Literal["pass", "inconclusive", "fail"]
PropertyFunction: TypeAlias = Callable[[Network, Params, np.ndarray], Any]

# If 7 keys in 8 are in band, 256 keys reach either share less than once in 2,000 times.
FAILING_SHARE = 204 / 256
PASSING_SHARE = 242 / 256


@dataclass(frozen=True, eq=False)
class Result:
    """How one network fares on one property.

    Attributes:
        verdict: "pass", "inconclusive" or "fail".
        quantity: What was measured, in words.
        value: The measurement. Where each key has its own, it is the median of all keys.
        band: The values that would have passed.
        in_band: Whether each key was in the band; None if the keys are judged together.
        miss: Short of a pass, the median of the keys that miss the band on the commoner side.
    """

    verdict: Verdict
    quantity: str
    value: float
    band: Band
    in_band: np.ndarray | None = None
    miss: float | None = None

    def __str__(self) -> str:
        low, high = self.band
        text = f"{self.value:.3g}, band [{low:.3g}, {high:.3g}]"
        if self.in_band is not None:
            text = f"median {text}, met by {self.in_band.sum()} of {len(self.in_band)} keys"
            if self.miss is not None and self.in_band.any():
                text += f"; a typical miss is {self.miss:.3g}"
        return f"{self.quantity}: {text}"


@dataclass(frozen=True)
class Property:
    """A named check of many draws. `judge` returns None where the property does not apply."""

    name: str
    kind: Literal["contract", "health"]
    judge: Callable[[Draws], Result | None]


PropertyLike: TypeAlias = Property | PropertyFunction


def judge_keys(quantity: str, values: np.ndarray, band: Band, every_key: bool = False) -> Result:
    """The verdict on a value for each key. NaN is outside every band."""
    low, high = band
    in_band = (values >= low) & (values <= high)
    share = in_band.mean()
    undefined = np.isnan(values)
    typical = float(np.median(max(values[~undefined], values[undefined], key=len)))
    if share >= (1 if every_key else PASSING_SHARE):
        return Result("pass", quantity, typical, band, in_band)
    verdict: Verdict = "fail" if every_key or share <= FAILING_SHARE else "inconclusive"
    misses = max(values[values < low], values[values > high], values[undefined], key=len)
    return Result(verdict, quantity, typical, band, in_band, float(np.median(misses)))


def health_property(
    function: PropertyFunction, band: Band | None = None, *, name: str | None = None
) -> Property:
    """A property that most keys should meet.

    Args:
        function: Takes `(net, params, x)` for one key. It returns True or False, or uses
            `assert`, or returns a number that should lie in `band`.
        band: The lowest and highest value that pass.
        name: The name in findings; by default the function's.
    """
    return _from_function(function, band, name, "health")


def contract(
    function: PropertyFunction, band: Band | None = None, *, name: str | None = None
) -> Property:
    """A property that every key must meet. The arguments are those of `health_property`."""
    return _from_function(function, band, name, "contract")


def _from_function(
    function: PropertyFunction,
    band: Band | None,
    name: str | None,
    kind: Literal["contract", "health"],
) -> Property:
    if not callable(function):
        raise TypeError(f"A property must be a function of (net, params, x), got {function!r}.")
    if band is not None and (np.shape(band) != (2,) or not band[0] <= band[1]):
        raise ValueError(f"band must be a pair (low, high) in that order, got {band!r}.")
    label = name or str(getattr(function, "__name__", "property"))

    def measure(draws: Draws, seed: int) -> float:
        params = jax.tree.map(lambda leaf: leaf[seed], draws.params)
        try:
            value = function(draws.net, params, draws.x)
        except AssertionError:
            return 0.0 if band is None else math.nan
        value = np.asarray(True if value is None else value)
        if value.shape or (value.dtype == bool) != (band is None):
            raise TypeError(
                f"The property {label} returned {value!r}. Return True or False, or one number "
                f"together with a band: health_property({label}, band=(low, high))."
            )
        return float(value)

    def judge(draws: Draws) -> Result | None:
        if draws.params is None:
            return None
        values = np.array([measure(draws, seed) for seed in range(draws.seeds)])
        limits = (1.0, 1.0) if band is None else (float(band[0]), float(band[1]))
        return judge_keys(label, values, limits, every_key=kind == "contract")

    return Property(label, kind, judge)
