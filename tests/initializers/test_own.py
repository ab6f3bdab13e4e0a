import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxnn
from jaxnn import initializers as init
from jaxnn.initializers._lookup import as_initializer, named_initializers

LAYER = jaxnn.Dense(2, 3)


def counting(key, shape, dtype):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


def test_a_bare_function_gets_in_by_out_and_zero_biases():
    params = LAYER.init(0, counting)
    np.testing.assert_array_equal(params["weight"], [[0, 3], [1, 4], [2, 5]])
    np.testing.assert_array_equal(params["bias"], [0, 0, 0])


def test_jaxs_initializers_read_the_right_fan():
    weight = jaxnn.Dense(100, 300).init(0, jax.nn.initializers.he_uniform())["weight"]
    assert np.var(np.asarray(weight)) == pytest.approx(2 / 100, rel=0.03)


def test_weights_biases_and_layers_get_keys_of_their_own():
    both = init.custom(jax.random.normal, jax.random.normal)
    values = np.concatenate(jax.tree.leaves(jaxnn.mlp([3, 3, 3]).init(0, both)), axis=None)
    assert len(set(values)) == 24


def test_claims_may_depend_on_the_fans():
    rule = init.custom(counting, bounds=[0, 5], variance=lambda n, m: n / m)
    assert rule.weight_claims(init.Layer(2, 8)) == init.Claims((0, 5), None, 0.25)


def test_names_come_from_the_function():
    functions = [counting, functools.partial(counting), jax.nn.initializers.he_normal()]
    assert [as_initializer(f).name for f in functions] == ["counting"] * 2 + ["variance_scaling"]
    assert list(named_initializers(["he", init.uniform(2)])) == ["he_normal", "±2"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: init.custom(counting, bounds=(1, -1)), r"bounds must be a pair \(low, high\)"),
        (lambda: init.custom(counting, bounds=0.5), "bounds must be a pair"),
        (lambda: init.custom(counting, variance=-1), "variance must be zero or positive"),
        (lambda: init.custom(0.5), "must be functions"),
        (lambda: LAYER.init(0, "xavier"), "Choose from.*glorot"),
        (lambda: LAYER.init(0, init.he), r"he\(...\)"),
        (lambda: LAYER.init(0, lambda k, shape, d: jnp.ones(shape[::-1])), r"must be.*\(3, 2\)"),
        (lambda: named_initializers([counting, counting]), "both named 'counting'"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
