import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxnn

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("inputs", [2, 20])
def test_it_is_a_gaussian_of_the_distance_even_far_from_the_origin(inputs):
    centre, x = (RANDOM.normal(1000, 1, (rows, inputs)).astype("f") for rows in (3, 7))
    width = np.array([2, 3, 4], "f")
    expected = np.exp(-((x[:, None] - centre) ** 2).sum(axis=2) / (2 * width**2))
    y = jaxnn.Radial(inputs, 3).apply({"centre": centre, "width": width}, x)
    assert_allclose(y, expected, rtol=1e-4)


def test_centres_start_at_the_clusters():
    means = np.array([[100.0, 0], [130, 0], [170, 0]])
    x = np.repeat(means, 20, axis=0) + RANDOM.normal(0, 0.1, (60, 2))
    params = jaxnn.Radial(2, 3).init(0, inputs=x)
    order = np.argsort(params["centre"][:, 0])
    assert_allclose(np.array(params["centre"])[order], x.reshape(3, 20, 2).mean(axis=1), atol=1e-4)
    assert_allclose(np.array(params["width"])[order], [50, 35, 55], rtol=1e-2)


def test_more_centres_than_distinct_rows_still_differ():
    params = jaxnn.Radial(2, 3).init(0, inputs=np.ones((60, 2)))
    assert len(np.unique(params["centre"], axis=0)) == 3
    assert (params["width"] > 0).all()


def test_train_many_starts_the_centres_from_the_data():
    x, y = jaxnn.tasks.sine(40)
    runs = jaxnn.train_many(jaxnn.rbf([1, 6, 1]), 50 + 5 * x, y, seeds=3, epochs=500)
    assert (abs(runs.params[0]["centre"] - 50) < 8).all()
    assert runs.loss.max() < 0.01


def test_sizes_must_be_three():
    with pytest.raises(ValueError, match="inputs, centres, outputs"):
        jaxnn.rbf([2, 3, 4, 1])
