"""Intervals from the sizes of held-out errors, as in conformal prediction."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxnn._checks import real_number

_MOST_KEPT = 2000

NO_ERRORS = (
    "This model has no held-out errors to give an interval from. Either it was {}, or it is a "
    "copy made by jit, vmap or a change of its leaves. Then use fitted.replace(params=copy.params)."
)


@dataclass(frozen=True)
class ErrorSample:
    """The sizes of some errors.

    Attributes:
        sizes: A row for each error, in rising order, with a column for each output.
        usual: For each output, the mean squared error. Where the members' standard deviation
            passes twice its root, intervals widen in proportion.
    """

    sizes: tuple[tuple[float, ...], ...]
    usual: tuple[float, ...]

    @classmethod
    def of(cls, errors: np.ndarray, variance: np.ndarray | float = 0.0) -> "ErrorSample":
        """A sample, of bounded length, that stands for `errors`, (rows, outputs).

        `variance` is that of an ensemble's members at each row.
        """
        usual = np.mean(errors**2, axis=0)
        scores = np.abs(errors) / _widening(variance, usual)
        count = min(len(errors), _MOST_KEPT)
        levels = (np.arange(count) + 0.5) / count
        sizes = np.quantile(scores, levels, axis=0, method="inverted_cdf")
        return cls(tuple(map(tuple, sizes.tolist())), tuple(usual.tolist()))

    def half_width(self, level: float, variance: np.ndarray | float = 0.0) -> np.ndarray:
        """For predictions on which the members disagree by `variance`, (..., outputs)."""
        if not 0 < real_number("level", level) < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, got {level}.")
        sizes = self.sizes
        # A new error is as likely to fall in any one of the n + 1 gaps between the known ones.
        rank = int(np.ceil(level * (len(sizes) + 1) - 1e-9))
        if rank > len(sizes):
            raise ValueError(
                f"level={level} is more than {len(sizes)} held-out errors can vouch for. Use at "
                f"most {np.floor(1e4 * len(sizes) / (len(sizes) + 1)) / 1e4}."
            )
        return np.array(sizes[rank - 1]) * _widening(variance, np.array(self.usual))


def _widening(variance: np.ndarray | float, usual: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(1, variance / np.where(usual > 0, 4 * usual, np.inf)))


def half_width_ahead(errors: Sequence[ErrorSample], ticks: int, level: float) -> np.ndarray:
    """Half widths 1 to `ticks` ahead, (ticks, outputs), from errors up to 1, 2, 4, ... ahead.

    Past the longest run measured, a band that was still growing goes on as it last did.
    """
    if not errors:
        raise ValueError(NO_ERRORS.format("imported"))
    widths = np.array([sample.half_width(level) for sample in errors])
    doublings = np.log2(np.arange(1, ticks + 1))[:, None]
    growth = np.clip(widths[-1] / np.maximum(widths[max(-2, -len(widths))], 1e-300), 1, 2)
    known = widths[np.minimum(np.ceil(doublings[:, 0]).astype(int), len(widths) - 1)]
    return known * growth ** np.maximum(0, doublings - (len(widths) - 1))
