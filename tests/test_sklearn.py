import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import jaxnn
from jaxnn.sklearn import NetworkClassifier, NetworkRegressor

X, Y = make_friedman1(100, 5, random_state=0)
NET = jaxnn.mlp([5, 3, 1])


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [NetworkRegressor(), NetworkClassifier()], ids=repr)
def test_scikit_learns_own_checks_pass(estimator):
    check_estimator(estimator)


def test_a_grid_search_compiles_once_for_all_folds(compilations):
    pipeline = make_pipeline(StandardScaler(), NetworkRegressor(net=NET))
    grid = {"networkregressor__epochs": [1, 50]}
    search = GridSearchCV(pipeline, grid, cv=3, refit=False).fit(X, Y)  # Folds of 66 and 67 rows.
    assert search.best_params_ == {"networkregressor__epochs": 50}
    assert compilations.count("jit(advance_tile)") + compilations.count("lanes") == 1


def test_it_only_calls_fit_regressor_and_survives_pickling():
    frame = pd.DataFrame(X[:66], columns=[*"abcde"])
    estimator = pickle.loads(
        pickle.dumps(NetworkRegressor(net=NET, random_state=3).fit(frame, Y[:66]))
    )
    expected = jaxnn.fit_regressor(frame, Y[:66], net=NET, key=3).predict(frame)
    np.testing.assert_array_equal(estimator.predict(frame[[*"edcba"]]), expected)


def test_the_classifier_learns_the_four_rows_of_xor():
    x, y = jaxnn.tasks.xor()
    classifier = NetworkClassifier().fit(x, np.array(["even", "odd"])[y])
    assert classifier.predict(x).tolist() == ["even", "odd", "odd", "even"]
    assert (classifier.predict_proba(x).argmax(axis=1) == y).all()
