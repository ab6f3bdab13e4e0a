import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

import jaxnn
from jaxnn import Dense, Gain, delay, feedback, integrator, parallel, series
from jaxnn._engine.kernels import median

RANDOM = np.random.default_rng(0)
U = RANDOM.normal(size=(12, 1)).astype("f")


def run(net, u, params=()):
    return np.asarray(net.simulate(params, u)[1])


def random_params(net):
    shapes = jax.eval_shape(net.init, 0)
    return jax.tree.map(lambda a: RANDOM.normal(0, a.shape[-1] ** -0.5, a.shape), shapes)


def test_a_delay_starts_from_its_initial_condition_and_has_no_parameters():
    net = delay(2, initial=[7, 8])
    assert_array_equal(run(net, [[1, 2], [3, 4]]), [[7, 8], [1, 2]])
    assert net.init(0) == integrator(1, 0.1, initial=3).init(0) == ()
    assert_array_equal(run(delay(1, 0), U), U)


def test_taps_list_every_channel_at_one_delay_before_the_next():
    net = jaxnn.tapped_delay(2, [0, 3], initial=[[-1, -2], [-3, -4], [-5, -6]])
    state, y = net.simulate((), [[1, 2], [3, 4]])
    assert_array_equal(y, [[1, 2, -5, -6], [3, 4, -3, -4]])
    assert_array_equal(state, [[3, 4], [1, 2], [-1, -2]])


@pytest.mark.parametrize("leak", [0, 2])
@pytest.mark.parametrize(("method", "order"), [("euler", 1), ("trapezoid", 2)])
def test_an_integrators_order_of_accuracy(method, order, leak, float64):
    def error(dt):
        t = dt * np.arange(201)
        forced = (leak * np.cos(t) + np.sin(t) - leak * np.exp(-leak * t)) / (1 + leak**2)
        a = run(integrator(1, dt, method=method, leak=leak, initial=3), np.cos(t)[:, None])[:, 0]
        assert a[0] == 3
        return abs(a - forced - 3 * np.exp(-leak * t))[t < 2.001].max()

    assert np.log2(error(0.02) / error(0.01)) == pytest.approx(order, abs=0.03)


def test_block_diagrams_equal_their_transfer_functions():
    lagged = series(delay(1), Gain(0.5))
    diagrams = [
        (parallel(Gain(2), lagged, merge="sum"), [2, 0.5], [1]),
        (feedback(Gain(1), lagged, merge="sum"), [1], [1, -0.5]),
        (feedback(lagged, merge="subtract"), [0, 0.5], [1, 0.5]),
        (
            feedback(feedback(lagged, merge="sum"), delay(1), merge="subtract"),
            [0, 0.5],
            [1, -0.5, 0.5],
        ),
        (feedback(Gain([[3, 1]]), lagged), [3], [1, -0.5]),
    ]
    y = run(parallel(*(net for net, _, _ in diagrams)), U)
    assert_allclose(y.T, [signal.lfilter(b, a, U[:, 0]) for _, b, a in diagrams], atol=1e-5)


def test_an_integrator_in_a_loop_is_a_damped_oscillator():
    net = feedback(series(Gain([[0, 1], [-4, -0.4]]), integrator(2, 1e-4, initial=[1, 0])))
    t, w = 1e-4 * np.arange(50_000), np.sqrt(4 - 0.2**2)
    exact = np.exp(-0.2 * t) * (np.cos(w * t) + 0.2 / w * np.sin(w * t))
    assert_allclose(net.simulate((), steps=len(t))[1][:, 0], exact, atol=5e-4)


def test_hagans_recurrent_layer():
    params = ({"weight": np.diag([0.2, 1.2, 0.2]), "bias": np.array([0.9, 0, -0.9])},)
    a = run(jaxnn.recurrent_layer(3), np.pad([[-1, -1, -1]], [(0, 3), (0, 0)]), params)
    assert_allclose(a, [[-1, -1, -1], [0.7, -1, -1], [1, -1, -1], [1, -1, -1]], atol=1e-6)


@pytest.mark.parametrize(("size", "batch"), [(13, ()), (130, (1,)), (13, (3,)), (13, (2, 4))])
def test_elman_equals_numpy_in_every_layout(size, batch):
    net = jaxnn.elman([2, size, 1])
    first, context, last = params = random_params(net)
    u, a, expected = RANDOM.normal(size=(*batch, 6, 2)), np.zeros((*batch, size)), []
    for p in np.moveaxis(u, -2, 0):
        a = np.tanh(p @ first["weight"].T + first["bias"] + a @ context["weight"].T)
        expected.append(a @ last["weight"].T + last["bias"])
    assert_allclose(run(net, u, params), np.stack(expected, -2), atol=1e-5)


def test_narx_closed_equals_numpy_and_open_on_its_own_outputs():
    closed, opened = (jaxnn.narx([1, 3, 1], [0, 2], [1, 3], loop=k) for k in ("closed", "open"))
    first, last = params = random_params(closed)
    u, y = np.r_[np.zeros(3), U[:, 0]], np.zeros(15)
    for t in range(3, 15):
        a = np.tanh(first["weight"] @ [u[t], u[t - 2], y[t - 1], y[t - 3]] + first["bias"])
        (y[t],) = last["weight"] @ a + last["bias"]
    assert_allclose(run(closed, U, params)[:, 0], y[3:], atol=1e-5)
    state, predicted = opened.simulate(params, np.c_[u, y][3:9])
    assert_allclose(predicted[:, 0], y[3:9], atol=1e-5)
    assert_allclose(closed.simulate(params, U[6:], state=state)[1][:, 0], y[9:], atol=1e-5)
    assert feedback(opened) == closed


def test_a_linear_time_delay_network_is_a_moving_average():
    params = ({"weight": np.array([[1.0, 2, 3]]), "bias": np.zeros(1)},)
    y = run(jaxnn.time_delay([1, 1], range(3)), U, params)
    assert_allclose(y[:, 0], np.convolve(U[:, 0], [1, 2, 3])[:12], atol=1e-5)


def test_spectral_radius_scales_only_the_recurrent_weights():
    net = jaxnn.elman([1, 6, 1])
    scaled, plain = map(
        jax.jit(lambda rule: net.init(0, rule)), [jaxnn.initializers.spectral_radius(0.6), None]
    )
    assert abs(np.linalg.eigvals(scaled[1]["weight"])).max() == pytest.approx(0.6, rel=1e-4)
    assert_allclose(scaled[0]["weight"], plain[0]["weight"], rtol=1e-6)


def test_recurrent_networks_print_without_their_wiring():
    assert repr(jaxnn.elman([1, 8, 1])).splitlines() == [
        "Chain 1 -> 1",
        "  Dense 1 -> 8, purelin",
        "  Feedback 8 -> 8",
        "    Branch 16 -> 8, sum",
        "      input",
        "      fed-back output:",
        "        TappedDelay 8 -> 8, delays [1]",
        "        Dense 8 -> 8, purelin, no bias",
        "    Activation 8, tansig",
        "  Dense 8 -> 1, purelin",
        "89 parameters",
    ]
    assert jaxnn.narx([1, 8, 1]).outline()[2:4] == [
        "    input: TappedDelay 1 -> 2, delays [1, 2]",
        "    fed-back output: TappedDelay 1 -> 2, delays [1, 2]",
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: delay(1, -1), "steps.*at least 0, got -1"),
        (lambda: delay(1, 10**7), "longest delay"),
        (lambda: delay(2, initial=[1, 2, 3]), r"initial has shape \(3,\)"),
        (lambda: jaxnn.tapped_delay(1, [1, 1]), "each once"),
        (lambda: jaxnn.narx([1, 2, 1], feedback_delays=[0]), "feedback_delays.*at least 1"),
        (lambda: jaxnn.time_delay(3, [1]), "sizes must list"),
        (lambda: jaxnn.elman([1, 1]), "needs a hidden layer"),
        (lambda: integrator(1, 0), "dt must be positive, got 0"),
        (lambda: integrator(1, 0.1, method="rk4"), "euler, trapezoid"),
        (lambda: series(Dense(1, 2), delay(3)), "Dense 1 -> 2.*TappedDelay 3 -> 3"),
        (lambda: parallel(Dense(1, 2), Dense(1, 3), merge="sum"), "Dense 1 -> 3.*Dense 1 -> 2"),
        (lambda: feedback(Dense(1, 2), delay(3)), "Dense 1 -> 2.*TappedDelay 3 -> 3.*not meet"),
        (lambda: feedback(Dense(2, 1)), "no delay"),
        (lambda: feedback(integrator(1, 0.1, method="trapezoid"), merge="sum"), "no delay"),
        (lambda: feedback(parallel(delay(1), Gain(1), merge="sum"), merge="sum"), "no delay"),
        (lambda: delay(1).apply((), U), "simulate"),
        (lambda: delay(1).simulate((), U[:, 0]), r"u\[\.\.\., None\]"),
        (lambda: delay(1).simulate(()), "steps="),
        (lambda: delay(1).simulate((), U, state=np.zeros(3)), "state holds an array of shape"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("members", [1, 4, 7, 40])
def test_the_median_of_the_counted_members_is_numpys(members):
    random = np.random.default_rng(members)
    values = random.integers(5, size=(members, 50)).astype(np.float32)  # With many ties.
    counted = (random.random(values.shape) < 0.7) | (np.arange(members) == 0)[:, None]
    found = jax.jit(median)(np.where(counted, values, -np.inf), counted)
    np.testing.assert_array_equal(found, np.nanmedian(np.where(counted, values, np.nan), axis=0))


def test_a_median_is_nan_only_once_half_of_the_members_are():
    values = np.array([[1, np.nan], [2, np.nan], [np.nan, 3]], np.float32)
    np.testing.assert_array_equal(median(values), [2, np.nan])
