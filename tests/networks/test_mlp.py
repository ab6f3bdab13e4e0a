import itertools
import re

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxnn

RANDOM = np.random.default_rng(0)
NET = jaxnn.mlp([3, 5, 4, 2], ["tanh", "relu"], "logsig")
X = RANDOM.normal(size=(6, 3)).astype("f")


def random_layers(*sizes):
    return tuple(
        {
            "weight": RANDOM.normal(size=(m, n)).astype("f"),
            "bias": RANDOM.normal(size=m).astype("f"),
        }
        for n, m in itertools.pairwise(sizes)
    )


PARAMS = random_layers(3, 5, 4, 2)


def by_hand(params, x):
    functions = np.tanh, lambda n: np.maximum(n, 0), lambda n: 1 / (1 + np.exp(-n))
    for layer, f in zip(params, functions, strict=False):
        x = f(x.astype(float) @ layer["weight"].T + layer["bias"])
    return x


class TestVariants(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True, with_device=True, without_device=True)
    def test_apply_equals_numpy(self):
        assert_allclose(self.variant(NET.apply)(PARAMS, X), by_hand(PARAMS, X), atol=1e-6)


@pytest.mark.parametrize("shape", [(3,), (2, 3, 3), (0, 3)])
def test_leading_axes_are_kept(shape):
    x = RANDOM.normal(size=shape)
    assert_allclose(NET.apply(PARAMS, x), by_hand(PARAMS, x), atol=1e-6)


@pytest.mark.parametrize("rows", [1, 8192, 8209])
def test_a_wide_layer_on_one_row_and_on_many_tiles(rows):
    params, x = random_layers(1, 1024, 1), RANDOM.normal(size=(rows, 1))
    y = jaxnn.mlp([1, 1024, 1], output="relu").apply(params, x)
    assert_allclose(y, by_hand(params, x), atol=1e-3)


def test_lists_integers_and_frames_give_the_same():
    x = RANDOM.integers(-3, 3, (6, 3))
    for given in x, x.tolist(), pd.DataFrame(x):
        assert_array_equal(NET.apply(PARAMS, given), NET.apply(PARAMS, x.astype("f")))


def test_hagans_backpropagation_step():
    net, optimizer = jaxnn.mlp([1, 2, 1], "logsig"), optax.sgd(0.1)
    params = (
        {"weight": np.array([[-0.27], [-0.41]]), "bias": np.array([-0.48, -0.13])},
        {"weight": np.array([[0.09, -0.17]]), "bias": np.array([0.48])},
    )

    @jax.jit
    def step(params):
        gradient = jax.grad(lambda w: (1 + np.sin(np.pi / 4) - net.apply(w, [1.0])[0]) ** 2)(params)
        return optax.apply_updates(params, optimizer.update(gradient, optimizer.init(params))[0])

    assert_allclose(net.apply(params, [1.0]), 0.446, atol=5e-4)
    published = [-0.475, -0.140, -0.265, -0.420, 0.732, 0.171, -0.077]
    assert_allclose(np.concatenate(jax.tree.leaves(step(params)), None), published, atol=6e-4)


def test_every_gradient_entry_matches_finite_differences():
    gradient = jax.jit(jax.grad(lambda params: NET.apply(params, X).sum()))(PARAMS)
    params = jax.tree.map(np.float64, PARAMS)
    for leaf, found in zip(jax.tree.leaves(params), jax.tree.leaves(gradient), strict=True):
        for index in np.ndindex(leaf.shape):
            before = by_hand(params, X).sum()
            leaf[index] += 1e-7
            slope = (by_hand(params, X).sum() - before) / 1e-7
            assert_allclose(np.asarray(found)[index], slope, atol=1e-4)


def test_an_equal_network_is_neither_traced_nor_compiled_again(compilations):
    chex.clear_trace_counter()
    once = chex.assert_max_traces(lambda n: jnp.sin(n), n=1)
    params = random_layers(3, 2)
    jaxnn.mlp([3, 2], output=once).apply(params, X)
    compilations.clear()
    jaxnn.mlp(np.array([3, 2]), output=once).apply(params, X + 1)
    assert not compilations
    assert (
        jaxnn.mlp([3, 4, 1], "tanh")
        == jaxnn.mlp((3, 4, 1), jnp.tanh)
        != jaxnn.mlp([3, 4, 1], "relu")
    )


@pytest.mark.parametrize(
    "net", [NET, jaxnn.rbf([20, 3, 2]), jaxnn.elman([3, 20, 2]), jaxnn.Graph(0, 1, [(0, 1)])]
)
def test_every_product_asks_for_the_highest_precision(net):
    gradient = jax.jit(jax.grad(lambda params, u: net.simulate(params, u)[1].sum()))
    with jax.default_device("cpu"):  # Where a GPU is the default, small products are written out.
        text = gradient.lower(jax.eval_shape(net.init, 0), np.ones((9, 4, net.in_size))).as_text()
    products = re.findall(r"dot_general.*", text)
    assert products
    assert all("HIGHEST, HIGHEST" in line for line in products)


def test_a_layer_may_have_no_bias():
    net = jaxnn.mlp([3, 2], bias=False)
    (layer,) = net.init(0)
    assert list(layer) == ["weight"]
    assert_allclose(net.apply((layer,), X), X @ layer["weight"].T, atol=1e-6)


def test_printing():
    assert repr(jaxnn.mlp([8, 16, 1])).splitlines() == [
        "Chain 8 -> 1",
        "  Dense 8 -> 16, tansig",
        "  Dense 16 -> 1, purelin",
        "161 parameters",
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxnn.mlp([3]), "sizes must list"),
        (lambda: jaxnn.mlp([3, 0, 1]), r"sizes\[1\] must be a whole number"),
        (lambda: jaxnn.mlp([3, 2, 1], "tnah"), "Unknown transfer function 'tnah'.*tanh"),
        (lambda: jaxnn.mlp([3, 2, 1], ["tanh", "tanh"]), "2 transfer functions for 1 hidden"),
        (lambda: NET.apply(PARAMS, X.T), r"x has shape \(3, 6\).*\(\.\.\., 3\)"),
        (lambda: NET.apply(PARAMS[:2], X), "tuple of 3 entries"),
        (lambda: NET.apply(PARAMS[::-1], X), r"Dense 3 -> 5.*\(5, 3\).*got"),
        (lambda: NET.init(0, inputs=X.T), r"inputs has shape \(3, 6\)"),
        (lambda: NET.init(0, inputs=X * np.nan), "inputs holds nan at row 0, column 0"),
        (lambda: jaxnn.Dense(2, 3, recurrent=True), "must be square"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_tiny_network_on_many_rows_and_its_gradient():
    x = np.tile(X, (6000, 1))
    assert_allclose(NET.apply(PARAMS, x)[-6:], by_hand(PARAMS, X), atol=1e-6)
    gradient = jax.jit(jax.grad(lambda params, x: NET.apply(params, x).mean()))
    chex.assert_trees_all_close(gradient(PARAMS, x), gradient(PARAMS, X), rtol=1e-3, atol=1e-6)


def test_parameters_may_be_nested_lists():
    params = {"weight": [[1, 2]], "bias": [0.5]}
    assert jaxnn.Dense(2, 1).apply(params, [1.0, 1.0]) == 3.5
    loop = jaxnn.feedback(jaxnn.Dense(2, 1), jaxnn.delay(1))
    assert loop.simulate([params], [[1], [1]])[1].ravel().tolist() == [1.5, 4.5]
