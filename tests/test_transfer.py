import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxnn
from jaxnn import transfer

N = np.array([-2.0, -0.5, 0.0, 0.5, 2.0])
TABLE = {
    ("hardlim", "step"): [0, 0, 1, 1, 1],
    ("hardlims", "bipolar_step"): [-1, -1, 1, 1, 1],
    ("strict_step", "perceptron_step"): [0, 0, 0, 1, 1],
    ("purelin", "linear"): N,
    ("satlin", "clipped_linear"): [0, 0, 0, 0.5, 1],
    ("satlins", "hard_tanh"): [-1, -0.5, 0, 0.5, 1],
    ("logsig", "sigmoid"): 1 / (1 + np.exp(-N)),
    ("tansig", "tanh"): np.tanh(N),
    ("poslin", "relu"): [0, 0, 0, 0.5, 2],
    ("radbas",): np.exp(-(N**2)),
    ("gaussian",): np.exp(-(N**2) / 2),
    ("compet", "winner_take_all"): [0, 0, 0, 0, 1],
    ("softmax",): np.exp(N) / np.exp(N).sum(),
}


@pytest.mark.parametrize("names", TABLE, ids=lambda names: names[0])
def test_each_name_gives_the_textbook_values(names):
    for name in names:
        np.testing.assert_allclose(transfer.as_transfer(name)(N), TABLE[names], rtol=1e-6)


def test_the_table_covers_every_name():
    assert {name for names in TABLE for name in names} == set(transfer.BY_NAME)


def test_a_gaussian_has_a_width_and_equals_another_of_that_width():
    np.testing.assert_allclose(transfer.gaussian(2)(N), np.exp(-(N**2) / 8), rtol=1e-6)
    assert transfer.gaussian(2) == transfer.gaussian(2.0) != transfer.gaussian(1)


def test_the_first_neuron_wins_a_tie():
    assert transfer.compet([3, 7, 7]).tolist() == [0, 1, 0]


def test_logsig_has_a_finite_slope_far_out():
    assert jax.grad(transfer.logsig)(-1000.0) == 0


def test_an_own_function_sees_one_layer_of_one_example():
    net = jaxnn.Activation(3, lambda n: n / jnp.sum(n))
    np.testing.assert_allclose(
        net.apply((), [[1, 1, 2], [5, 0, 5]]), [[0.25, 0.25, 0.5], [0.5, 0, 0.5]]
    )


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(ValueError, match="Unknown transfer function 'tan'.*hardlim.*tanh"):
        jaxnn.mlp([1, 2, 1], hidden="tan")
