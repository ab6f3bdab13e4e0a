"""Models that answer row by row: of any network, of numbers, and of labels."""

import functools
from collections.abc import Hashable
from dataclasses import field

import numpy as np

from jaxnn import _pandas as pd
from jaxnn._checks import warn_caller
from jaxnn._data.tables import Table
from jaxnn._engine.programs import map_rows
from jaxnn._numerics import precision_of
from jaxnn.models._intervals import NO_ERRORS, ErrorSample
from jaxnn.models._sensitivities import sensitivity_table
from jaxnn.models._spread import Spread
from jaxnn.models.base import FINDING, BaseModel
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.layers import Activation
from jaxnn.networks.network import Network


class Model(BaseModel):
    """A network with its parameters: `Model(net, run.params)`.

    `model(x)` goes through `jit`, `vmap` and `grad`. `model.predict(x)` takes data as you hold it,
    checks it, and returns NumPy float64. For a dynamic network, both read the rows as ticks.

    Examples:
        >>> model = jaxnn.Model(jaxnn.Dense(2, 1), {"weight": [[3, 2]], "bias": [1]}, flat=True)
        >>> print(model.predict([[1, 0], [1, 1]]))
        [4. 6.]
    """

    def predict(self, x: Table) -> np.ndarray:
        """The outputs for each row of `x`: an array, nested lists or a data frame."""
        return self._answer(self._outputs(self.net, self.network_inputs(x)))

    def predict_members(self, x: Table) -> np.ndarray:
        """Each member's outputs, on a leading axis. A single network is one member."""
        return self._answer(self._member_outputs(self.network_inputs(x)))

    def sensitivities(self, x: Table) -> "pd.DataFrame":
        """How much each output depends on each column, over the rows of `x`.

        Returns:
            A row for each output and column, the strongest first. "effect" is the root mean square
            change of the output, in its own units, for one standard deviation of the column,
            from the derivative. "slope" is the mean derivative itself. For a categorical column
            the effect is that of redrawing the category, and there is no slope. The "_spread"
            columns give the standard deviation over the members.
        """
        if self.net.is_dynamic:
            raise ValueError("sensitivities are defined for static models, and this has a state.")
        encoded = np.atleast_2d(self._encoded(x))
        z = self.input_scaling.on_host(encoded) if self.input_scaling else encoded
        if len(z) < 2:
            raise ValueError("Effects are measured over the spread of x. Pass more than one row.")
        blocks = (
            self.repair,
            self.net,
            (*filter(None, [self.output_scaling]), *self._after_scaling),
        )
        gain = np.array(self.input_scaling.gain) if self.input_scaling else np.ones(z.shape[1])
        with precision_of(params := self._device_params()):
            labels = self._output_labels()
            return sensitivity_table(blocks, params, z, gain, self._columns, labels)

    def _output_labels(self) -> list[Hashable]:
        return list(self.output_names or range(self.net.out_size))

    def _member_outputs(self, z: np.ndarray) -> np.ndarray:
        net = self.net
        listed = Ensemble(net.member, net.size, False) if type(net) is Ensemble else net
        y = self._outputs(listed, z)
        return np.moveaxis(y.reshape(*y.shape[:-1], -1, net.out_size), -2, 0)

    def _outputs(self, net: Network, z: np.ndarray) -> np.ndarray:
        """What `net` makes of its inputs `z`, in its own units."""
        with precision_of(params := self._device_params()):
            if net.is_dynamic:
                y = np.asarray(net.simulate(params, np.atleast_2d(z))[1], np.float64)
            else:
                y = map_rows(functools.partial(net.apply, params), np.atleast_2d(z))
        if not np.isfinite(y).all():
            raise FloatingPointError(
                f"The output overflows at row {np.argmin(np.isfinite(y).all(axis=1))}. Check "
                "that the inputs there are in the units of the training data."
            )
        return y.reshape(*z.shape[:-1], net.out_size)


class Regressor(Model):
    """What `fit_regressor` returns.

    Attributes:
        errors: Its errors on rows that it was not trained on, or None if there were too few rows.
        spread: How their size varies from row to row; None if it is taken to be even.
    """

    errors: ErrorSample | None = field(default=None, kw_only=True, metadata=FINDING)
    spread: Spread | None = field(default=None, kw_only=True, metadata=FINDING)

    def predict_interval(self, x: Table, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """(low, high), between which this share of new targets falls.

        The width follows the errors on held-out rows that are like each row. It grows where the
        members disagree by far more than those errors, and outside the range of the training data.
        A row that lies far outside also gets a warning.
        """
        if self.errors is None:
            raise ValueError(NO_ERRORS.format("fitted to too few rows to hold any out"))
        encoded = self._encoded(x)
        rows = np.atleast_2d(encoded)
        z, spread = self._for_network(rows), self.spread or Spread((), (), ())
        members = self._answer(self._member_outputs(z)).reshape(-1, len(z), self.net.out_size)
        centre = members.mean(axis=0)
        scale = spread.scale(centre, z)
        half_width = scale * self.errors.half_width(level, members.var(axis=0) / scale**2)
        half_width *= self._widening_outside(spread, rows)[:, None]
        floor = np.where(spread.never_negative or False, np.minimum(0, centre), -np.inf)
        limits = np.maximum(centre - half_width, floor), centre + half_width
        low, high = (self._shaped(each.reshape(*encoded.shape[:-1], -1)) for each in limits)
        return low, high

    def _widening_outside(self, spread: Spread, rows: np.ndarray) -> np.ndarray:
        """A column that never varied gives no measure of the distance, and so only the warning."""
        remoteness = spread.remoteness(rows)
        if (far := remoteness > 1).any():
            row, entry = np.argwhere(far)[0]
            (index, low, high), columns = spread.ranges[entry], self._columns
            column, show = columns.sources[index], functools.partial(columns.shown, index)
            warn_caller(
                f"{far.any(axis=1).sum():,} of {len(rows):,} rows lie far outside the training "
                f"data, where no interval is sure. Row {row} has {show(rows[row, index])} in "
                f"column {columns.listed([column])}, which ran from {show(low)} to {show(high)}."
            )
        return np.where(np.isfinite(remoteness), remoteness, 0).max(axis=1, initial=1)


class Classifier(Model):
    """What `fit_classifier` returns. `net` gives logits, and `model(x)` probabilities."""

    @property
    def classes(self) -> np.ndarray:
        """The labels, in the order of the columns of `predict_proba`."""
        labels = self._output_labels()
        # NumPy would unpack a tuple, cut an enum's text short, or round a large number.
        plain = all(type(label) in np.ScalarType for label in labels)
        if plain and np.array(labels).tolist() == labels:
            return np.array(labels)
        return np.fromiter(labels, object)

    def predict(self, x: Table) -> np.ndarray:
        """The most probable label for each row."""
        return self.classes[np.argmax(super().predict(x), axis=-1)]

    def predict_proba(self, x: Table) -> np.ndarray:
        """The probability of each class, (rows, classes), calibrated on held-out rows."""
        return _softmax(super().predict(x))

    def predict_members(self, x: Table) -> np.ndarray:
        """Each member's probabilities, (members, rows, classes)."""
        return _softmax(super().predict_members(x))

    @property
    def _after_scaling(self) -> tuple[Network, ...]:
        return (Activation(self.net.out_size, "softmax"),)


def _softmax(logits: np.ndarray) -> np.ndarray:
    from scipy.special import softmax

    return softmax(logits.T.copy(), axis=0).T  # NumPy is slow to reduce a short last axis.
