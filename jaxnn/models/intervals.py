"""Intervals from the sizes of held-out errors, as in conformal prediction."""

from dataclasses import dataclass

import numpy as np

from jaxnn.checks import real_number

_MOST_KEPT = 2000


@dataclass(frozen=True)
class ErrorSample:
    """The sorted sizes of some errors, a row for each, with a column for each output."""

    sizes: tuple[tuple[float, ...], ...]

    @classmethod
    def of(cls, errors: np.ndarray, weight: np.ndarray | None = None) -> "ErrorSample":
        """A sample, of bounded length, that stands for `errors`, (rows, outputs)."""
        count = min(len(errors), _MOST_KEPT)
        levels = (np.arange(count) + 0.5) / count
        sizes = np.quantile(np.abs(errors), levels, axis=0, method="inverted_cdf", weights=weight)
        return cls(tuple(map(tuple, sizes.tolist())))

    def half_width(self, level: float, variance: np.ndarray) -> np.ndarray:
        """For predictions on which the members disagree by `variance`, (..., outputs)."""
        if not 0 < real_number("level", level) < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, got {level}.")
        sizes = np.array(self.sizes)
        # A new error is as likely to fall in any one of the n + 1 gaps between the known ones.
        rank = int(np.ceil(level * (len(sizes) + 1) - 1e-9))
        if rank > len(sizes):
            raise ValueError(
                f"level={level} is more than {len(sizes)} held-out errors can vouch for. Use at "
                f"most {np.floor(1e4 * len(sizes) / (len(sizes) + 1)) / 1e4}."
            )
        usual = np.mean(sizes**2, axis=0)
        excess = np.divide(variance, usual, out=np.ones_like(variance), where=usual > 0)
        return sizes[rank - 1] * np.sqrt(np.maximum(1, excess))
