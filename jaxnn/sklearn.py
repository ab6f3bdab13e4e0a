"""`fit_regressor` and `fit_classifier` as scikit-learn estimators."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import _safe_indexing, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from jaxnn import _pandas as pd
from jaxnn._data.samples import sample_weights
from jaxnn._data.splits import number_groups
from jaxnn._data.tables import Table, column_names, require_aligned
from jaxnn.fitting.table_fits import fit_classifier, fit_regressor
from jaxnn.initializers._lookup import InitializerLike
from jaxnn.models.model import Model
from jaxnn.networks.network import Network
from jaxnn.trainers.gradient import TrainerLike

_MOST_REPEATS_PER_ROW = 10


class _NetworkEstimator(BaseEstimator):
    def __init__(
        self,
        *,
        split_by: Literal["time", "random"] | None = None,
        repair: bool = True,
        members: int | None = None,
        net: Network | None = None,
        initializer: InitializerLike = None,
        trainer: TrainerLike = None,
        epochs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.split_by = split_by
        self.repair = repair
        self.members = members
        self.net = net
        self.initializer = initializer
        self.trainer = trainer
        self.epochs = epochs
        self.random_state = random_state

    def _fit(
        self,
        fit: Callable[..., Model],
        x: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        **checks: Any,
    ) -> Self:
        # A frame goes through as it is, so that its categorical columns stay categories.
        if column_names(x) is None:
            x, y = validate_data(self, x, y, ensure_all_finite="allow-nan", **checks)
        else:
            validate_data(self, x, y, skip_check_array=True)
            y = np.asanyarray(y)
        if sample_weight is not None:
            counts = sample_weights(sample_weight, len(x))
            if (counts % 1 == 0).all() and 0 < counts.mean() <= _MOST_REPEATS_PER_ROW:
                # In scikit-learn a whole-number weight means exactly so many copies of the row.
                rows = np.repeat(np.arange(len(x)), counts.astype(int))
                x, y, sample_weight = _safe_indexing(x, rows), _safe_indexing(y, rows), None
                groups = None if groups is None else number_groups(groups, len(counts))[rows]
        options = self.get_params(deep=False)
        seed = options.pop("random_state")
        key = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
        self.model_: Any = fit(
            x, y, sample_weight=sample_weight, groups=groups, key=key, progress=False, **options
        )
        return self

    def _checked(self, x: Any) -> Any:
        check_is_fitted(self)
        if column_names(x) is None:
            dtype = "numeric" if self.model_.columns.all_numbers else None
            return validate_data(self, x, reset=False, dtype=dtype, ensure_all_finite=False)
        return x

    def predict(self, X: Table) -> np.ndarray:
        """The prediction for each row. A frame's columns are matched by name."""
        x = self._checked(X)
        return self.model_.predict(x)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class NetworkRegressor(RegressorMixin, _NetworkEstimator):
    """`jaxnn.fit_regressor` as an estimator, with its key as `random_state`.

    Attributes:
        model_: The fitted `jaxnn.Regressor`.
    """

    def fit(
        self, X: Table, y: Table, sample_weight: Table | None = None, groups: Table | None = None
    ) -> Self:
        """Fit the model. Small whole-number weights repeat their rows."""
        require_aligned({"x": X, "y": y, "sample_weight": sample_weight, "groups": groups})
        return self._fit(
            fit_regressor, X, y, sample_weight, groups, multi_output=True, y_numeric=True
        )

    def predict_interval(self, X: Table, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """(low, high), between which this share of new targets falls."""
        x = self._checked(X)
        return self.model_.predict_interval(x, level)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class NetworkClassifier(ClassifierMixin, _NetworkEstimator):
    """`jaxnn.fit_classifier` as an estimator, with its key as `random_state`.

    Attributes:
        model_: The fitted `jaxnn.Classifier`.
        classes_: The labels, in the order of the columns of `predict_proba`.
    """

    def fit(
        self, X: Table, y: Table, sample_weight: Table | None = None, groups: Table | None = None
    ) -> Self:
        """Fit the model. Small whole-number weights repeat their rows."""
        require_aligned({"x": X, "y": y, "sample_weight": sample_weight, "groups": groups})
        if y is not None:
            y = labels = column_or_1d(y, warn=True)
            check_classification_targets(labels[~pd.isna(labels)])
        self._fit(fit_classifier, X, y, sample_weight, groups)
        self.classes_ = self.model_.classes
        return self

    def predict_proba(self, X: Table) -> np.ndarray:
        """The probability of each class, (rows, classes)."""
        x = self._checked(X)
        return self.model_.predict_proba(x)
