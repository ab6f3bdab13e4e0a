"""The plain normal equations against automatic differentiation, and fast routes against them."""

from dataclasses import dataclass

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

import jaxnn
from jaxnn._engine.gauss_newton import normal_equations
from jaxnn._engine.through_time import sensitive_size
from jaxnn.trainers._normal_equations import plain_normal_equations
from jaxnn.training._reading import make_problem, read_for

pytestmark = pytest.mark.usefixtures("float64")


@dataclass(frozen=True)
class Decay(jaxnn.Network):
    in_size, out_size = 2, 3

    def init(self, key, initializer=None):
        return {"rate": jax.random.uniform(key, (3,)), "gain": jnp.ones(())}

    def step(self, params, state, x):
        return state, params["gain"] * jnp.exp(-params["rate"] * x[0]) + x[1]


CASCADE = jaxnn.parallel(jaxnn.mlp([2, 3, 3]), jaxnn.Dense(2, 3, bias=False), merge="sum")
CONTINUOUS = jaxnn.feedback(jaxnn.series(jaxnn.mlp([3, 3, 2]), jaxnn.integrator(2, 0.01, leak=1)))


def log_cosh(a, t):
    return optax.log_cosh(a, t).sum()


@pytest.mark.parametrize(
    ("net", "loss", "lengths"),
    [
        (jaxnn.mlp([2, 4, 3, 2]), "mse", 2500),
        (jaxnn.mlp([2, 4, 3]), "cross_entropy", 40),
        (jaxnn.Dense(2, 1), "cross_entropy", 40),
        (CASCADE, "quadratic", 40),
        (Decay(), log_cosh, 700),
        (jaxnn.narx([2, 3, 2], (0, 3), (1, 4), bypass=True), "mse", [300, 17]),
        (jaxnn.narx([1, 3, 1], loop="open"), "mse", [30]),
        (jaxnn.elman([1, 3, 2]), "cross_entropy", [5] * 33),
        (CONTINUOUS, "mse", [50]),
    ],
    ids=["mlp", "softmax", "logistic", "cascade", "own", "narx", "open", "elman", "integrator"],
)
def test_the_normal_equations_match_automatic_differentiation(net, loss, lengths):
    random = np.random.default_rng(0)

    def draw(rows):
        y = random.dirichlet(np.ones(net.out_size + (net.out_size == 1)), rows)[:, : net.out_size]
        return random.normal(size=(rows, net.in_size)), y, random.uniform(size=rows)

    x, y, weight = zip(*map(draw, lengths), strict=True) if net.is_dynamic else draw(lengths)
    problem = make_problem(net, loss, read_for(net, loss, x, y, weight), np.float64)
    w, unravel = ravel_pytree(jax.jit(net.init)(jax.random.key(1), jaxnn.initializers.uniform(0.4)))

    @jax.jit
    def reference(w):
        outputs = problem.outputs(unravel(w))
        jacobian = jax.jacfwd(lambda w: problem.outputs(unravel(w)))(w)
        slope = jax.grad(problem.cost_of)
        curved = jax.vmap(lambda v: jax.jvp(slope, (outputs,), (v,))[1], -1, -1)(jacobian)
        cost, gradient = jax.value_and_grad(lambda w: problem.cost(unravel(w)))(w)
        return cost, gradient, jnp.tensordot(jacobian, curved, [list(range(outputs.ndim))] * 2)

    total = np.sum(lengths) * {"mse": net.out_size, "quadratic": 2}.get(loss, 1)
    plain, fast = (
        jax.jit(route)(problem, unravel(w)) for route in (plain_normal_equations, normal_equations)
    )
    for term, expected, factor in zip(plain, reference(w), (1, 0.5, 0.5), strict=True):
        np.testing.assert_allclose(term / total, factor * expected, rtol=1e-9, atol=1e-12)
    chex.assert_trees_all_close(fast, plain, rtol=1e-9, atol=1e-10)


def test_only_states_that_depend_on_the_parameters_get_a_sensitivity():
    assert sensitive_size(jaxnn.narx([1, 3, 1], range(50), (1, 2))) == 2
    assert sensitive_size(jaxnn.time_delay([1, 3, 1], range(50))) == 0
