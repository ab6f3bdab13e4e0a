import copy
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.metrics import log_loss

import jaxnn
from jaxnn import losses

random = np.random.default_rng(0)
A, T = random.normal(size=(2, 7, 3))


def test_the_quadratic_cost_is_the_mean_squared_error_times_half_the_outputs():
    assert losses.mse(A, T) == pytest.approx(np.mean((A - T) ** 2), rel=1e-6)
    assert losses.quadratic(A, T) == pytest.approx(np.mean((A - T) ** 2) * 3 / 2, rel=1e-6)


def test_cross_entropy_matches_scikit_learn():
    labels = np.arange(7) % 3
    expected = log_loss(labels, np.exp(A) / np.exp(A).sum(axis=1, keepdims=True))
    assert losses.cross_entropy(A, np.eye(3)[labels]) == pytest.approx(expected, rel=1e-6)


def test_one_logit_stands_for_two_classes():
    expected = log_loss(T[:, 0] > 0, 1 / (1 + np.exp(-A[:, 0])))
    assert losses.cross_entropy(A[:, :1], T[:, :1] > 0) == pytest.approx(expected, rel=1e-6)


def test_cross_entropy_survives_huge_logits():
    assert losses.cross_entropy([[1e4, 0.0]], [[0, 1]]) == pytest.approx(1e4)


def test_an_own_loss_sees_one_example():
    largest = losses.as_loss(lambda a, t: abs(a - t).max())
    assert largest(A, T) == pytest.approx(abs(A - T).max(axis=1).mean(), rel=1e-6)


@pytest.mark.parametrize("loss", losses.BY_NAME.values(), ids=losses.BY_NAME)
def test_a_vector_never_broadcasts_against_a_column(loss):
    with pytest.raises(ValueError, match=r"\(7, 1\).*\(7,\)"):
        loss(A[:, :1], T[:, 0])


@pytest.mark.parametrize("loss", losses.BY_NAME.values(), ids=losses.BY_NAME)
def test_a_built_in_loss_is_itself_inside_an_own_loss_and_under_vmap(loss):
    targets = np.eye(3)[np.arange(7) % 3]
    expected = pytest.approx(float(loss(A, targets)), rel=1e-6)
    assert losses.as_loss(lambda a, t: loss(a, t))(A, targets) == expected
    assert jax.vmap(loss)(A[:, None], targets[:, None]).mean() == expected
    if loss is losses.mse:
        assert jax.vmap(loss)(A, targets).mean() == expected
    else:
        with pytest.raises(ValueError, match=r"one example or 3. Pass outputs\[None\]"):
            jax.vmap(loss)(A, targets)


def counts(a, t):
    return jnp.exp(a) - t * a


POISSON = jaxnn.Loss(
    "poisson", counts, likelihood=True, target_range=(0, np.inf), inverse_link=jnp.exp, link=jnp.log
)


def test_a_likelihood_is_summed_over_the_outputs_and_survives_copying():
    expected = pytest.approx((np.exp(A) - T * A).sum(axis=1).mean(), rel=1e-5)
    for loss in (POISSON, pickle.loads(pickle.dumps(POISSON)), copy.copy(POISSON)):
        assert (loss, float(loss(A, T))) == (POISSON, expected)


def test_targets_outside_a_losss_range_are_refused_unless_they_do_not_count():
    net = jaxnn.Dense(3, 1, jaxnn.Transfer("exp", jnp.exp, range=(0, np.inf)))
    y = np.array([1, 0, 3, -1, 2, 2, 5])
    with pytest.raises(ValueError, match="at row 3, but poisson takes targets from 0 to inf"):
        jaxnn.train(net, net.init(0), A, y, loss=POISSON)
    with pytest.raises(ValueError, match="poisson takes targets from 0"):
        jaxnn.compare_initializers(net, np.tile(A, (3, 1)).cumsum(0), np.tile(y, 3), loss=POISSON)
    run = jaxnn.train(net, net.init(0), A, y, loss=POISSON, sample_weight=y >= 0, epochs=0)
    log_mean = np.log(net.apply(run.params, A))[y >= 0, 0]
    assert run.loss == pytest.approx(np.mean(np.exp(log_mean) - y[y >= 0] * log_mean), rel=1e-5)


def test_help_shows_the_formula():
    assert losses.quadratic.__doc__.startswith("½‖t - a‖²")
    assert jaxnn.transfer.tansig.__doc__ == "tanh n."
