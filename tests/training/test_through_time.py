import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import jaxnn

# y(t) = w·u(t) + r·y(t - 1), whose derivatives are easy to write down.
NET = jaxnn.feedback(jaxnn.Dense(2, 1, bias=False), jaxnn.delay(1))
START = ({"weight": np.array([[0.7, 0.8]], "f")},)
RANDOM = np.random.default_rng(0)
U, Y = ([RANDOM.normal(size=ticks) for ticks in (11, 4, 7)] for _ in range(2))


def by_hand(inputs, targets, warmup=0, truncate=None):
    """The mean squared error and its gradient, by forward sensitivities."""
    (w, r), errors, terms = START[0]["weight"][0], [], []
    for u, target in zip(inputs, targets, strict=True):
        y, sensitivity = 0.0, np.zeros(2)
        for t in range(len(u)):
            kept = 0 if truncate and t % truncate == 0 else r
            y, sensitivity = w * u[t] + r * y, np.array([u[t], y]) + kept * sensitivity
            if t >= warmup:
                errors.append(y - target[t])
                terms.append(2 * errors[-1] * sensitivity)
    return np.mean(np.square(errors)), np.mean(terms, axis=0)


@pytest.mark.parametrize(
    ("copies", "options"), [(1, {}), (1, {"warmup": 5}), (3, {"truncate": 3, "warmup": 1})]
)
def test_one_step_on_unequal_records(copies, options):
    run = jaxnn.train(
        NET, START, U * copies, Y * copies, trainer=optax.sgd(1.0), epochs=1, **options
    )
    loss, gradient = by_hand(U, Y, **options)
    assert_allclose(run.history["loss"], [loss], rtol=1e-5)
    assert_allclose((START[0]["weight"] - run.params[0]["weight"])[0], gradient, rtol=1e-4)


@pytest.mark.parametrize("options", [{}, {"batch_size": 2, "truncate": 4}])
def test_it_recovers_a_linear_system(options):
    from scipy.signal import lfilter

    targets = [lfilter([2.0], [1, 0.5], u) for u in U]
    run = jaxnn.train(NET, START, U, targets, trainer=optax.adam(0.05), epochs=400, **options)
    assert_allclose(run.params[0]["weight"], [[2, -0.5]], atol=5e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": Y[:2]}, "3 records but y has 2"),
        ({"y": Y[::-1]}, r"x\[0\] has 11 ticks but y\[0\] has 7"),
        ({"warmup": 11}, "Lower warmup"),
        ({"truncate": 0}, "truncate must be a whole number"),
    ],
)
def test_bad_records_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        jaxnn.train(NET, START, **{"x": U, "y": Y, **arguments})


@pytest.mark.parametrize("options", [{}, {"truncate": 3}])
def test_overflow_in_padding_changes_neither_the_loss_nor_the_gradient(options):
    unstable = ({"weight": np.array([[0.7, 1.5]], "f")},)  # 1.5³⁰⁰ is past float32.
    u, y = [U[1], np.zeros(300)], [Y[1], np.zeros(300)]
    options = options | {"epochs": 1}
    both = jaxnn.train(NET, unstable, u, y, trainer=optax.sgd(304 / 4 * 0.01), **options)
    alone = jaxnn.train(NET, unstable, u[0], y[0], trainer=optax.sgd(0.01), **options)
    assert both.status == "epoch_limit"
    assert_allclose(both.params[0]["weight"], alone.params[0]["weight"], rtol=1e-5)


@pytest.mark.parametrize("trainer", [optax.sgd(0.1), jaxnn.LevenbergMarquardt()], ids=["sgd", "lm"])
def test_an_own_loss_need_not_be_defined_in_the_padding(trainer):
    def poisson(a, t):
        return a - t * jax.numpy.log(a)

    u = [1 + abs(each) for each in U]
    run = jaxnn.train(NET, START, u, u, trainer=trainer, loss=poisson, epochs=3)
    assert run.epochs == 3
    assert run.loss < run.history["loss"][0]
