import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import jaxnn
from jaxnn.networks.wiring import Rescale

FIRST, SECOND = jaxnn.neuron([-4, -1], bias=12), jaxnn.neuron([-0.2, -1], bias=3)
BOTH = jaxnn.combine([FIRST, SECOND], weights=[1.5, 1], bias=0.5)
X = np.random.default_rng(0).uniform(0, 4, (20, 2))


def both_by_hand(x):
    return expit(1.5 * expit(x @ [-4, -1] + 12) + expit(x @ [-0.2, -1] + 3) + 0.5)


def test_the_worked_example():
    outputs = [model.predict([2, 2]) for model in (FIRST, SECOND, BOTH)]
    assert_allclose(outputs, [0.880797, 0.645656, 0.921785], atol=1e-6)


def test_a_combination_combines_again_with_a_scaled_model():
    inner = jaxnn.neuron([1, 2], bias=None, transfer="linear")
    scaled = jaxnn.Model(
        inner.net, inner.params, input_scaling=Rescale([1, 2], 3), output_scaling=Rescale([0], 2, 5)
    )
    again = jaxnn.combine([BOTH, scaled], [2, -1], bias=None, transfer="linear")
    expected = 2 * both_by_hand(X) - (2 * (3 * (X - [1, 2]) @ [1, 2]) + 5)
    assert_allclose(again.predict(X), expected, atol=1e-5)


def test_a_model_goes_through_jit_vmap_and_grad():
    slopes = jax.jit(lambda model, x: jax.vmap(jax.grad(model))(x))(BOTH, X)
    expected = [(both_by_hand(X + h) - both_by_hand(X - h)) / 2e-6 for h in 1e-6 * np.eye(2)]
    assert_allclose(slopes.T, expected, atol=1e-5)


def test_all_its_weights_train_further():
    y = X[:, 0] < 2
    run = jaxnn.train(BOTH.net, BOTH.params, X, y, loss="cross_entropy", epochs=1000)
    assert ((BOTH.replace(params=run.params).predict(X) > 0.5) == y).all()
    for before, after in zip(*map(jax.tree.leaves, (BOTH.params, run.params)), strict=True):
        assert (before != after).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jaxnn.combine([FIRST, SECOND], [1]), ValueError, "1 entries.*2 outputs"),
        (lambda: jaxnn.combine([FIRST, jaxnn.neuron([1])], [1, 1]), ValueError, "does not match"),
        (lambda: jaxnn.combine([FIRST.net], [1]), TypeError, "list of models"),
        (lambda: jaxnn.neuron([1, np.nan]), ValueError, "weights holds nan"),
        (lambda: jaxnn.neuron([[1, 2]]), ValueError, r"weights has shape \(1, 2\)"),
        (lambda: BOTH.predict([1, 2, 3]), ValueError, "rows of 2 columns"),
    ],
)
def test_errors_name_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_model_answers_from_its_present_weights():
    model = jaxnn.neuron([1, 1], 0, "linear")
    assert model.predict([1, 1]) == 2
    model.params[0]["bias"] = [10]
    assert model.predict([1, 1]) == 12
    model.params[0]["weight"][0, 0] = 5
    assert model.predict([1, 1]) == model([1, 1]) == 16
    assert_allclose(model.sensitivities(X).slope, [5, 1])
