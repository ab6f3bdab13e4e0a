import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxnn
from jaxnn.training import Status

X, XOR = jaxnn.tasks.xor()
GATES = {"and": [0, 0, 0, 1], "or": [0, 1, 1, 1], "nand": [1, 1, 1, 0]}
ZERO = ({"weight": np.zeros((1, 2), "f"), "bias": np.zeros(1, "f")},)
RULE = jaxnn.PerceptronRule()


def by_hand(y, at_zero, epochs):
    w, b = np.zeros(2), 0
    for _ in range(epochs):
        for p, t in zip(X, y, strict=True):
            e = t - (w @ p + b > 0 or (at_zero and w @ p + b == 0))
            w, b = w + e * p, b + e
    return [*w, b]


@pytest.mark.parametrize("at_zero", [0, 1])
@pytest.mark.parametrize("y", GATES.values(), ids=GATES)
def test_it_learns_a_gate_by_the_textbook_steps(y, at_zero):
    net = jaxnn.perceptron(2, at_zero=at_zero)
    assert_array_equal(net.apply(ZERO, X), np.full((4, 1), at_zero))
    run = jaxnn.train(net, ZERO, X, y, trainer=RULE)
    assert run.status == Status.CONVERGED
    assert_array_equal(net.apply(run.params, X)[:, 0], y)
    (layer,) = run.params
    assert_allclose(np.append(layer["weight"], layer["bias"]), by_hand(np.array(y), at_zero, 100))


def test_it_reports_that_xor_did_not_converge():
    run = jaxnn.train(jaxnn.perceptron(2), ZERO, X, XOR, trainer=RULE)
    assert (run.status, run.epochs) == (Status.EPOCH_LIMIT, 100)
    assert run.loss >= 0.25


def test_a_population_learns_three_gates_at_once_in_shuffled_batches():
    y = np.transpose(list(GATES.values()))
    runs = jaxnn.train_many(jaxnn.perceptron(2, 3), X, y, trainer=RULE, seeds=4, batch_size=3)
    assert (runs.status == Status.CONVERGED).all()
    assert not runs.loss.any()


@pytest.mark.parametrize(
    ("net", "y", "trainer", "message"),
    [
        (jaxnn.perceptron(2), XOR, None, "hard limit"),
        (jaxnn.perceptron(2), 2 * XOR - 1, RULE, "holds -1 at row 0"),
        (jaxnn.mlp([2, 1]), XOR, RULE, "single layer of hard limits"),
    ],
)
def test_a_mismatch_is_refused(net, y, trainer, message):
    with pytest.raises(ValueError, match=message):
        jaxnn.train(net, ZERO, X, y, trainer=trainer)


def test_at_zero_is_a_bit():
    with pytest.raises(ValueError, match="at_zero"):
        jaxnn.perceptron(2, at_zero=0.5)
