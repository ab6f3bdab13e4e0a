"""The built-in initializers against their formulas, written out again in NumPy and SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxnn
from jaxnn import initializers as init
from jaxnn.initializers.layer_aware import largest_eigenvalue

N, M = 100, 300
LAYER = jaxnn.Dense(N, M, "tanh")


def between(limit):
    return stats.uniform(-limit, 2 * limit)


@pytest.mark.parametrize(
    ("initializer", "weights", "biases"),
    [
        (None, between(np.sqrt(6 / (N + M))), None),
        (init.glorot("normal"), stats.norm(0, np.sqrt(2 / (N + M))), None),
        (init.lecun(), stats.norm(0, np.sqrt(1 / N)), None),
        (init.lecun("uniform"), between(np.sqrt(3 / N)), None),
        (init.he(), stats.norm(0, np.sqrt(2 / N)), None),
        ("he", stats.norm(0, np.sqrt(2 / N)), None),
        (init.uniform(0.3), between(0.3), between(0.3)),
        (init.normal(0.2), stats.norm(0, 0.2), stats.norm(0, 0.2)),
        (init.nielsen(), stats.norm(), stats.norm()),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_draws_follow_the_published_distribution(initializer, weights, biases):
    params = LAYER.init(0, initializer)
    assert (params["weight"].shape, params["weight"].dtype) == ((M, N), np.float32)
    assert stats.kstest(np.ravel(params["weight"]), weights.cdf).pvalue > 1e-3
    if biases is None:
        assert not np.any(params["bias"])
    else:
        assert stats.kstest(params["bias"], biases.cdf).pvalue > 1e-3


def test_the_literature_is_one_family_of_five_ranges_on_the_same_random_numbers():
    assert list(init.LITERATURE) == ["±0.1", "±0.15", "±0.25", "±0.3", "±0.5"]
    assert "Rumelhart" in init.LITERATURE["±0.3"].source
    base = LAYER.init(0, init.uniform(1))["weight"]
    for name, initializer in init.LITERATURE.items():
        weight = LAYER.init(0, initializer)["weight"]
        np.testing.assert_allclose(weight, float(name[1:]) * np.asarray(base), rtol=1e-6)


@pytest.mark.parametrize("shape", [(3, 8), (8, 3)])
def test_an_orthogonal_matrix_has_all_singular_values_at_its_gain(shape):
    weight = jaxnn.Dense(*shape).init(0, init.orthogonal(1.5))["weight"]
    np.testing.assert_allclose(np.linalg.svd(weight, compute_uv=False), 1.5, rtol=1e-5)


NET = jaxnn.mlp([3, 8, 8, 3])
X = np.random.default_rng(0).uniform([0, -50, 10], [1, 50, 11], (40, 3))


def test_nguyen_widrow_gives_hidden_rows_the_length_beta_and_leaves_the_output_small():
    first, second, last = NET.init(0, init.nguyen_widrow())
    for layer, beta in [(first, 0.7 * 8 ** (1 / 3)), (second, 0.7 * 8 ** (1 / 8))]:
        np.testing.assert_allclose(np.linalg.norm(layer["weight"], axis=1), beta, rtol=1e-5)
        assert beta / 2 < np.abs(layer["bias"]).max() <= beta
    assert 0.4 < np.abs(last["weight"]).max() <= 0.5


def test_nguyen_widrow_treats_any_range_as_minus_one_to_one():
    unit = 2 * (X - X.min(axis=0)) / np.ptp(X, axis=0) - 1
    plain, fitted = (NET.init(0, init.nguyen_widrow(), inputs=x)[0] for x in (None, X))
    n = [x @ np.array(p["weight"]).T + np.array(p["bias"]) for x, p in [(unit, plain), (X, fitted)]]
    np.testing.assert_allclose(*n, atol=1e-4)


def test_lsuv_gives_every_layer_unit_variance_on_the_data():
    a = X
    for layer in NET.init(0, init.lsuv(), inputs=X):
        n = a @ np.asarray(layer["weight"]).T + np.asarray(layer["bias"])
        assert n.std() == pytest.approx(1, rel=1e-4)
        singular = np.linalg.svd(layer["weight"], compute_uv=False)
        np.testing.assert_allclose(singular, singular[0], rtol=1e-4)
        a = np.tanh(n)
    with pytest.raises(ValueError, match="inputs=x"):
        NET.init(0, init.lsuv())


@pytest.mark.parametrize("initializer", [init.lsuv(), init.nguyen_widrow()], ids=str)
def test_constant_inputs_give_finite_weights(initializer):
    params = NET.init(0, initializer, inputs=np.zeros_like(X))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(params))


def test_only_training_rows_reach_an_initializer():
    net, y = jaxnn.mlp([3, 1]), X[:, :1]
    options = {"initializers": init.lsuv(), "seeds": 1, "epochs": 0}
    runs = jaxnn.train_many(net, X, y, validation=(1000 * X, y), **options)
    assert (X @ np.asarray(runs.params[0]["weight"][0]).T).std() == pytest.approx(1, rel=1e-4)


def test_only_recurrent_weights_get_the_spectral_radius():
    scaled, plain = (jaxnn.elman([3, 8, 3]).init(0, i) for i in (init.spectral_radius(0.8), None))
    assert np.abs(np.linalg.eigvals(scaled[1]["weight"])).max() == pytest.approx(0.8, rel=1e-4)
    np.testing.assert_array_equal(scaled[0]["weight"], plain[0]["weight"])


@pytest.mark.parametrize(
    ("matrix", "radius"),
    [([[0, -2], [2, 0]], 2), ([[0.5, 9], [0, 0.5]], 0.5), ([[0, 1], [0, 0]], 0)],
)
def test_the_largest_eigenvalue_of_rotations_shears_and_nilpotents(matrix, radius):
    assert jax.jit(largest_eigenvalue)(np.float32(matrix)) == pytest.approx(radius, abs=1e-4)


def test_shape_initializers_can_be_called_like_jaxs():
    key = jax.random.key(0)
    theirs = jax.nn.initializers.glorot_uniform()(key, (N, M), jnp.float32)
    np.testing.assert_array_equal(init.glorot()(key, (N, M), jnp.float32), theirs)
    assert init.uniform(0.1)(key, (2,), jnp.bfloat16).dtype == jnp.bfloat16


def test_draws_are_float64_where_that_is_enabled(float64):
    params = jaxnn.Dense(2, 2).init(0, init.uniform(0.5))
    assert params["weight"].dtype == np.float64
    assert (np.float32(params["weight"]) != np.asarray(params["weight"])).any()


def test_each_built_in_knows_the_call_that_builds_it():
    listed = [init.uniform(0.3), init.normal(2), init.he("uniform"), init.glorot(), init.lsuv()]
    for each in [*listed, init.orthogonal(2), init.nguyen_widrow(), init.spectral_radius(0.5)]:
        assert str(eval(each.call, vars(init))) == str(each)


@pytest.mark.parametrize(
    "make", [lambda: init.uniform(0), lambda: init.normal(np.nan), lambda: init.he("cauchy")]
)
def test_bad_settings_are_refused(make):
    with pytest.raises(ValueError, match="limit|std|distribution"):
        make()
