"""A model of numbers, with prediction intervals."""

from dataclasses import field
from typing import Any

import numpy as np

from jaxnn._struct import STATIC
from jaxnn.models.intervals import ErrorSample
from jaxnn.models.model import Model


class Regressor(Model):
    """What `fit_regressor` returns.

    Attributes:
        errors: Its errors on rows that it was not trained on, or None if there were too few rows.
    """

    errors: ErrorSample | None = field(default=None, kw_only=True, metadata=STATIC)

    def predict_interval(self, x: Any, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """(low, high), between which this share of new targets falls.

        The width comes from the errors on held-out rows, and grows where the members disagree by
        far more than those errors, as they do away from the training data.
        """
        if self.errors is None:
            raise ValueError("This model was fitted to too few rows to hold any out for intervals.")
        members = self.predict_members(x)
        centre, variance = members.mean(axis=0), members.var(axis=0)
        half_width = self.errors.half_width(level, variance[..., None] if self.flat else variance)
        return centre - self._shaped(half_width), centre + self._shaped(half_width)
