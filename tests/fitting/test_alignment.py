"""Rows are paired by position, so pandas indexes that pair them otherwise are refused."""

import numpy as np
import pandas as pd
import pytest

import jaxnn
from jaxnn.sklearn import NetworkClassifier, NetworkRegressor

X = pd.DataFrame({"a": np.arange(30.0)})
Y = pd.Series(np.arange(30) % 2)
FITS = [jaxnn.fit_regressor, jaxnn.fit_classifier, NetworkRegressor().fit, NetworkClassifier().fit]


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize(
    ("x", "y", "weight", "message"),
    [
        (X, Y.to_numpy(), Y[::-1] + 1, "0 in x but 29 in sample_weight"),
        (X.to_numpy(), Y, Y[::-1] + 0.5, "0 in y but 29 in sample_weight"),
        (X, Y[::-1], None, "0 in x but 29 in y"),
    ],
)
def test_indexes_that_disagree_are_refused(fit, x, y, weight, message):
    with pytest.raises(ValueError, match=message):
        fit(x, y, sample_weight=weight)
