"""What every kind of network must do, a user's own included."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import jaxnn
from jaxnn.initializers._lookup import BY_NAME
from jaxnn.networks.ensemble import Ensemble


class Gated(jaxnn.Network):
    """A user's network, written for one example and one tick."""

    def __init__(self, in_size, out_size):
        self.in_size, self.out_size = in_size, out_size

    def init(self, key, initializer=None):
        return jaxnn.Dense(self.in_size, self.out_size).init(key, initializer)

    def initial_state(self):
        return np.zeros(self.out_size, int)

    def step(self, params, state, x):
        gate = jax.nn.sigmoid(params["weight"] @ x + params["bias"] - state)
        state = (1 - gate) * state + gate * x.sum()
        return state, state


EDGES = [("a", "h"), ("b", "h"), ("h", "y"), ("a", "y")]
KINDS = {
    "mlp": jaxnn.mlp([2, 3, 1]),
    "rbf": jaxnn.rbf([2, 3, 1]),
    "topological graph": jaxnn.Graph(["a", "b"], "y", EDGES),
    "synchronous graph": jaxnn.Graph(["a", "b"], "y", [*EDGES, ("y", "h")], "synchronous"),
    "time delay": jaxnn.time_delay([2, 1], [0, 2]),
    "elman": jaxnn.elman([2, 3, 1]),
    "narx": jaxnn.narx([2, 3, 1], bypass=True),
    "recurrent layer": jaxnn.series(jaxnn.recurrent_layer(2, "tanh"), jaxnn.Gain([[1, -1]])),
    "block diagram": jaxnn.series(
        jaxnn.feedback(jaxnn.integrator(2, 0.1), jaxnn.Dense(2, 2), merge="subtract"),
        jaxnn.integrator(2, 0.1, method="trapezoid", leak=0.5, initial=1),
        jaxnn.Select(2, [1]),
    ),
    "the user's": Gated(2, 1),
    "the user's, wired and averaged": Ensemble(jaxnn.series(jaxnn.delay(2), Gated(2, 1)), 2),
}
U = np.random.default_rng(0).normal(size=(8, 5, 2))
SGD = optax.sgd(1e-3)
# Random bits would take longer to compile than the training does.
CHEAP = jaxnn.initializers.custom(
    lambda key, shape, dtype: jnp.sin(np.indices(shape).sum(0) + jax.random.key_data(key)[0] % 100)
)

every_kind = pytest.mark.parametrize("net", KINDS.values(), ids=KINDS)


@functools.cache
def random_params(net):
    random = np.random.default_rng(1)
    shapes = jax.eval_shape(net.init, jax.random.key(0))
    return jax.tree.map(lambda leaf: random.uniform(0.3, 0.9, leaf.shape), shapes)


@functools.cache
def python_loop(net):
    """The outputs for U in float64, one tick after another."""
    with jax.enable_x64(True):
        step, outputs = jax.jit(net.step), []
        for u in U:
            state = jax.tree.map(lambda leaf: np.array(leaf, float), net.initial_state())
            for x in u:
                state, y = step(random_params(net), state, x)
                outputs.append(y)
    return np.reshape(outputs, (*U.shape[:2], -1))


@every_kind
def test_simulate_equals_a_python_loop_in_float32_whole_or_in_pieces(net):
    @jax.jit
    def three_ways(params, u):
        state, first = net.simulate(params, u[:, :1])
        pieces = jnp.concatenate([first, net.simulate(params, u[:, 1:], state=state)[1]], axis=1)
        return net.simulate(params, u)[1], pieces, jax.vmap(net.simulate, (None, 0))(params, u)[1]

    for y in three_ways(random_params(net), U):
        assert y.dtype == np.float32
        assert_allclose(y, python_loop(net), atol=2e-6)


@pytest.mark.parametrize(
    ("kind", "sequences"), [*((kind, 0) for kind in KINDS), ("elman", ...), ("the user's", ...)]
)
def test_both_derivatives_match_finite_differences_in_float64(kind, sequences, float64):
    net = KINDS[kind]
    params = random_params(net)

    @jax.jit
    def derivatives(step):
        def cost(step):
            moved = jax.tree.map(lambda leaf: leaf + step * np.sin(40 * leaf), params)
            return jnp.sum(net.simulate(moved, U[sequences])[1] ** 2)

        return *jax.jvp(cost, (step,), (1.0,)), jax.grad(cost)(step)

    cost, forward, reverse = derivatives(0.0)
    assert_allclose(cost, np.sum(python_loop(net)[sequences] ** 2), rtol=1e-12)
    slope = (derivatives(1e-6)[0] - derivatives(-1e-6)[0]) / 2e-6
    assert_allclose([forward, reverse], slope, rtol=1e-6)


@every_kind
def test_a_population_trains(net):
    x, y = (U, python_loop(net)) if net.is_dynamic else (U[0], python_loop(net)[0])
    runs = jaxnn.train_many(net, x, y, seeds=2, initializers=CHEAP, trainer=SGD, epochs=5)
    assert (runs.loss < runs.history["loss"][:, 0]).all()
    assert runs.loss[0] != runs.loss[1]


@every_kind
def test_it_prints_its_parameter_count(net):
    count = sum(leaf.size for leaf in jax.tree.leaves(random_params(net)))
    assert repr(net).endswith(f"\n{count} parameters")


@every_kind
def test_initializers_that_look_beyond_a_shape_fit_it(net):
    def shapes(name):
        return jax.eval_shape(lambda x: net.init(0, BY_NAME[name].seeing(x)), U[0])

    assert shapes("lsuv") == shapes("nguyen_widrow") == shapes("spectral_radius")


def test_a_users_networks_are_equal_by_content():
    assert len({Gated(2, 1), Gated(2, 1), Gated(2, 2)}) == 2
    with pytest.raises(TypeError, match="Use tuples"):
        hash(Gated([2], 1))


def test_a_users_step_must_give_out_size_numbers():
    class Short(Gated):
        def step(self, params, state, x):
            return state, x[0]

    with pytest.raises(ValueError, match="out_size is 1"):
        Short(2, 1).simulate((), U)
