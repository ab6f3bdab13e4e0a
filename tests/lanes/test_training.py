"""Whole trainings in lanes against XLA, and the choice between them."""

import os
import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxnn
from jaxnn._engine import choice, driver
from tests.lanes.agreement import TARGETS, each_target

in_lanes = pytest.importorskip("jaxnn._engine.in_lanes")

X, Y = jaxnn.tasks.circles(50)
NET = jaxnn.mlp([2, 4, 1])
TRANSFERS = ["tanh", "logsig", "relu", "satlins", jax.nn.gelu, jax.nn.softplus, jnp.sin, jax.nn.elu]
OPTIMIZERS = [optax.adam, optax.sgd, optax.adamw, optax.rmsprop, optax.lamb, optax.adagrad]
OPTIMIZERS += [optax.nadam, optax.radam, optax.adabelief, optax.adafactor, optax.sm3, optax.lars]


@pytest.fixture(autouse=True)
def on_the_cpu():
    with jax.default_device("cpu"):
        yield


def use(monkeypatch, target):
    monkeypatch.setattr(in_lanes, "available_targets", lambda: (target,))
    monkeypatch.setattr(choice, "_expected_gain", lambda *_: 2)


def assert_trains_alike(*arguments, tolerance=2e-4, **options):
    ours = jaxnn.train_many(*arguments, **options)
    with jaxnn.force_xla():
        theirs = jaxnn.train_many(*arguments, **options)
    assert (ours.engine.name, theirs.engine.name) == ("lanes", "xla"), ours.engine
    assert (ours.status == theirs.status).all()
    sound = ours.status != "diverged"
    both = [(r.params, r.history, r.loss, r.epochs, r.best_epoch) for r in (ours, theirs)]
    both = jax.tree.map(lambda a: np.asarray(a)[sound], both)
    chex.assert_trees_all_close(*both, rtol=tolerance, atol=tolerance)
    return ours


def output_of(script):
    command, settings = [sys.executable, "-c", script], os.environ | {"JAX_PLATFORMS": "cpu"}
    return subprocess.check_output(command, text=True, env=settings)


def generated_case(seed):
    random = np.random.default_rng(seed)

    def pick(options):
        return options[random.integers(len(options))]

    inputs, outputs, rows = (int(n) for n in random.integers([1, 1, 5], [20, 4, 90]))
    sizes, hidden = (
        [inputs, *random.integers(1, 12, pick([1, 2])).tolist(), outputs],
        pick(TRANSFERS),
    )
    makers = [jaxnn.mlp, jaxnn.elman, jaxnn.narx, jaxnn.mlp, jaxnn.time_delay]
    make = makers[seed % len(makers)]
    net = make(sizes, hidden=hidden, **{"delays": [0, 2]} if make is jaxnn.time_delay else {})
    lengths = [rows] if make is jaxnn.mlp else random.integers(6, 10, rows // 10 + 1)
    x, y = ([random.normal(size=(n, width)) for n in lengths] for width in (inputs, outputs))
    options = {"loss": pick(["mse", "quadratic", lambda a, t: jnp.sum(optax.huber_loss(a, t))])}
    if make is jaxnn.mlp:
        x, y, options["sample_weight"] = x[0], y[0], pick([None, random.integers(0, 3, rows)])
        if outputs > 1 and pick([False, True]):
            y, options["loss"] = y.argmax(axis=1), "cross_entropy"
    else:
        options |= {"truncate": pick([None, 4]), "warmup": pick([0, 2])}
    options |= pick([{}, {"validation": (x[:3], y[:3]), "patience": 2}])
    trainer = jaxnn.Optax(OPTIMIZERS[seed % len(OPTIMIZERS)], learning_rate=0.003)
    options |= {"trainer": trainer, "batch_size": pick([None, 3, 16]), "seeds": pick([1, 5, 19])}
    return (net, x, y), options


@pytest.mark.parametrize(
    "seed", [*range(5), *(pytest.param(s, marks=pytest.mark.slow) for s in range(5, 24))]
)
def test_generated_networks_and_optimizers(seed, monkeypatch):
    use(monkeypatch, TARGETS[seed % len(TARGETS)])
    arguments, options = generated_case(seed)
    double = seed % 4 > 1
    with jax.enable_x64(double):
        assert_trains_alike(*arguments, epochs=4, tolerance=1e-9 if double else 2e-4, **options)


def test_graphs_radial_layers_and_integrators(monkeypatch):
    use(monkeypatch, TARGETS[0])
    edges = [("a", "h"), ("b", "h"), ("h", "y"), ("y", "h"), ("a", "z"), ("y", "z")]
    graph = jaxnn.Graph(["a", "b"], ["y", "z"], edges, "synchronous")
    net = jaxnn.series(jaxnn.rbf([2, 3, 2]), graph, jaxnn.integrator(2, dt=0.1), jaxnn.Dense(2, 1))
    assert_trains_alike(net, X, Y, seeds=3, epochs=3)


@each_target
def test_one_lane_diverges_or_stops_and_the_others_do_not_notice(target, monkeypatch):
    use(monkeypatch, target)
    options = {"trainer": jaxnn.Optax(optax.sgd, learning_rate=0.1), "seeds": 1, "epochs": 30}
    options |= {"batch_size": 16, "validation": (X[:20], Y[:20]), "patience": 3}
    mixed = assert_trains_alike(NET, X, Y, sweep={"learning_rate": [1e9, 0.02, 0]}, **options)
    assert list(mixed.status) == ["diverged", "epoch_limit", "early_stop"]
    alone = jaxnn.train_many(NET, X, Y, sweep={"learning_rate": [0.02]}, **options)
    chex.assert_trees_all_equal(mixed[1].params, alone[0].params)
    assert target.name in mixed.engine.reason


def test_chunks_and_resuming_change_no_bit(monkeypatch):
    whole = jaxnn.train_many(NET, X, Y, seeds=70, batch_size=16, epochs=9)
    monkeypatch.setattr(driver, "_CHUNK_WORK", 1)
    parts = jaxnn.train_many(NET, X, Y, seeds=70, batch_size=16, epochs=4).resume(5)
    assert parts.engine.name == "lanes"
    chex.assert_trees_all_equal((parts.params, parts.history), (whole.params, whole.history))


def test_the_starting_weights_are_exactly_those_of_xla():
    options = {"initializers": "lecun", "epochs": 0}
    runs = jaxnn.train_many(NET, X, Y, **options)
    with jaxnn.force_xla():
        chex.assert_trees_all_equal(runs.params, jaxnn.train_many(NET, X, Y, **options).params)


def test_an_operation_that_is_not_listed_sends_the_job_to_xla():
    runs = jaxnn.train_many(
        NET, X, Y, loss=lambda a, t: jnp.sort(jnp.r_[a - t, t - a])[-1], epochs=2
    )
    assert str(runs.engine) == "xla: the operation sort has no vector form"


@pytest.mark.parametrize(
    ("sizes", "options", "reason"),
    [
        ([2, 200, 200, 1], {}, "slower for 32 members of 41,001 parameters"),
        ([2, 40, 1], {"seeds": 1}, "slower for 1 member of"),
        ([2, 2, 1], {"trainer": jaxnn.LevenbergMarquardt()}, "not a first-order trainer"),
    ],
)
def test_a_result_says_why_it_ran_under_xla(sizes, options, reason):
    engine = jaxnn.train_many(jaxnn.mlp(sizes), X, Y, epochs=1, **options).engine
    assert engine.name == "xla"
    assert reason in engine.reason


def test_lanes_that_would_take_too_much_memory_stand_back(monkeypatch):
    monkeypatch.setattr(choice, "_MOST_SCRATCH", 1000)
    assert "MB a core" in jaxnn.train_many(NET, X, Y, epochs=1).engine.reason


def test_studies_and_fits_say_what_ran(monkeypatch):
    use(monkeypatch, TARGETS[0])
    report = jaxnn.compare_initializers(NET, X, Y, splits=2, epochs=2)
    assert [engine.name for engine in report.engines] == ["lanes"]
    model = jaxnn.fit_regressor(X, Y, net=NET, trainer=optax.adam(0.01), epochs=5)
    assert "ran on lanes: small networks" in model.summary


def test_the_first_use_of_lanes_makes_jax_compile_nothing_again():
    script = """
import jax, jaxnn
traces = []
own = jax.jit(lambda a: traces.append(a) or a)
own(1.0)
engine = jaxnn.train_many(jaxnn.mlp([2, 2, 1]), *jaxnn.tasks.xor(), epochs=1).engine
own(1.0)
print(engine.name, len(traces))
"""
    assert output_of(script).split() == ["lanes", "1"]


def test_without_the_package_training_runs_under_xla():
    script = """
import sys
sys.modules["jaxnn._lanes"] = None
import jaxnn
print(jaxnn.train_many(jaxnn.mlp([2, 2, 1]), *jaxnn.tasks.xor(), epochs=1).engine)
assert "llvmlite" not in sys.modules
"""
    assert output_of(script).startswith("xla")
