"""The layer-by-layer figures against plain NumPy, theory and published values."""

import jax
import numpy as np
import pytest

import jaxnn
from jaxnn import initializers as init
from jaxnn import properties, transfer
from jaxnn.properties._draws import Sampler
from jaxnn.properties.rules import judge_keys
from jaxnn.properties.theory import active_range

NET = jaxnn.mlp([4, 16, 16, 16])


def test_tanh_is_critical_at_the_published_point():
    assert properties.mean_field("tanh", 1.76, 0.05) == pytest.approx((0.5695, 0.9998), abs=6e-5)


def test_relu_settles_where_its_closed_form_says():
    assert properties.mean_field("relu", 2) == pytest.approx((1, 1))
    assert properties.mean_field("relu", 1, 0.3) == pytest.approx((0.6, 0.5), rel=1e-5)
    assert properties.mean_field("relu", 1).q == 0
    assert properties.mean_field("relu", 3).q == np.inf


def test_saturation_begins_at_the_published_net_inputs():
    assert active_range(transfer.tansig) == pytest.approx((-2.292, 2.292), abs=2e-3)
    assert active_range(transfer.logsig) == pytest.approx((-4.585, 4.585), abs=2e-3)
    assert active_range(transfer.poslin) == (0, np.inf)


def test_wide_square_layers_have_the_published_mean_singular_values():
    for initializer, known in [(init.uniform(64**-0.5), 0.490), (init.glorot(), 0.849)]:
        weights = Sampler(initializer, 0, seeds=32).draw(jaxnn.Dense(64, 64)).params["weight"]
        assert np.linalg.svd(weights, compute_uv=False).mean() == pytest.approx(known, abs=0.004)


def test_a_narrow_relu_network_is_silent_as_often_as_theory_says():
    net = jaxnn.mlp([4] * 12, "relu")
    draws = Sampler(init.he(), 0, seeds=4000).draw(net, np.ones((1, 4)))
    silent = draws.signals.layers[-1].mean_square == 0
    assert silent.mean() == pytest.approx(1 - (1 - 2**-4) ** 10, abs=0.025)


def test_signals_equal_backpropagation_in_numpy():
    draws = Sampler(init.nielsen(), 0).draw(jaxnn.mlp([4, 16, 16, 1]))
    (w1, b1), (w2, b2), (w3, _) = ((p["weight"][9], p["bias"][9]) for p in draws.params)
    n1 = draws.x @ w1.T + b1
    n2 = np.tanh(n1) @ w2.T + b2
    delta = (w3 / np.cosh(n2) ** 2) @ w2 / np.cosh(n1) ** 2
    saturated = np.abs(n1) > 2.2925
    wanted = np.mean(n1**2), n1.var(axis=0).mean(), saturated.mean(), saturated.all(axis=0).mean()
    found = [figure[9] for figure in draws.signals.layers[0]]
    np.testing.assert_allclose(found, [*wanted, np.sum(delta**2, axis=1).mean()], rtol=1e-3)
    jacobian = np.sqrt(np.sum((delta @ w1) ** 2, axis=1).mean())
    assert draws.signals.jacobian[9] == pytest.approx(jacobian, rel=1e-3)


def test_any_wiring_gives_what_the_plain_stack_does():
    draws = Sampler(init.nielsen(), 0).draw(NET)
    wired = properties._signals.measure_signals(jaxnn.parallel(NET), draws.params, draws.x, 256)
    for ours, theirs in zip(*(jax.tree.leaves(s[1:]) for s in (wired, draws.signals)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=2e-3)


def test_mean_field_agrees_with_a_wide_network_on_unscaled_data():
    x = np.random.default_rng(0).normal(0, 3, (32, 64))
    report = jaxnn.diagnose(jaxnn.mlp([64] * 5), x, init.uniform(0.3), seeds=32)
    layers = report.layers
    assert layers.mean_square[0] == pytest.approx(0.03 * (64 * np.mean(x**2) + 1), rel=0.02)
    np.testing.assert_allclose(layers.mean_square, layers.mean_square_predicted, rtol=0.03)
    np.testing.assert_allclose(layers.gradient, layers.gradient_predicted, rtol=0.08)
    assert list(report.unhealthy) == ["saturation"]
    assert "saturation (fail)" in repr(report)


@pytest.mark.parametrize(
    ("hidden", "initializer", "unhealthy"),
    [
        ("tanh", init.glorot(), set()),
        ("relu", init.he(), set()),
        ("tanh", init.uniform(0.01), {"contrast", "gradient", "jacobian"}),
        ("relu", init.normal(3), {"signal", "contrast", "gradient", "jacobian"}),
    ],
)
def test_each_fault_shows_in_its_properties(hidden, initializer, unhealthy):
    report = jaxnn.diagnose(jaxnn.mlp([4, 16, 16, 16], hidden), initializer=initializer)
    assert report.unhealthy.keys() == unhealthy


def test_large_negative_biases_kill_relu_units():
    sunk = init.custom(init.he(), jax.nn.initializers.constant(-3))
    report = jaxnn.diagnose(jaxnn.mlp([4, 16, 16, 16], "relu"), initializer=sunk)
    assert report.unhealthy["dead_units"].value > 0.9
    assert "saturation" not in report.results


def test_a_recurrent_network_is_followed_through_time():
    report = jaxnn.diagnose(jaxnn.elman([4, 16, 16]), initializer=init.spectral_radius(0.7))
    assert report.results["spectral_radius"].value == pytest.approx(0.7, rel=1e-3)
    assert not report.unhealthy
    from_input, from_past, total, _ = report.layers.mean_square
    assert total == pytest.approx(from_input + from_past, rel=0.05)


def test_blocks_without_layers_are_judged_from_outside():
    graph = jaxnn.Graph(["x"], ["y"], [("x", "y")])
    report = jaxnn.diagnose(graph, initializer=init.uniform(0.01), seeds=32)
    assert report.unhealthy["jacobian"].value == pytest.approx(0.005, abs=0.002)


@pytest.mark.parametrize(
    ("count", "verdict"),
    [(204, "fail"), (205, "inconclusive"), (241, "inconclusive"), (242, "pass")],
)
def test_verdicts_change_at_the_stated_counts(count, verdict):
    values = np.where(np.arange(256) < count, 1, np.nan)
    assert judge_keys("q", values, (0, 2)).verdict == verdict


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": np.ones((5, 3))}, "rows of 4 are needed"),
        ({"x": [[1, 2, 3, 4], [1, 2, np.nan, 4]]}, "row 1, column 2"),
        ({"x": 1.7e9 + np.eye(4)}, "cannot resolve"),
        ({"only": "speed"}, "Unknown property 'speed'"),
        ({"seeds": 3}, "seeds must be a whole number of at least 32"),
        ({"net": jaxnn.mlp([5000, 5000, 1])}, "pass the limit"),
        ({"net": "mlp"}, "net must be a network"),
    ],
)
def test_bad_input_is_refused_before_anything_compiles(arguments, message, compilations):
    with pytest.raises((TypeError, ValueError), match=message):
        jaxnn.diagnose(**{"net": NET} | arguments)
    assert not compilations
