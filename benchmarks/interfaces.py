"""Every public call on a small, a usual and a ten times larger input, beside a peer.

The peer is plain JAX and Optax, or scikit-learn. Calls without one show only how they grow.

    python -m benchmarks.interfaces [--calls predict train] [--sizes small usual large]
"""

import argparse
import itertools
import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

from benchmarks import systems
from benchmarks.harness import measure, print_setting, print_table

CALLS = {}
SIZES = ["small", "usual", "large"]


def call(unit, sizes, peer=None, times=1):
    """Register `function(size, peer: bool)`, which returns the work. It is run `times` a timing."""

    def register(function):
        CALLS[function.__name__] = unit, dict(zip(SIZES, sizes, strict=False)), peer, times
        return function

    return register


def table(rows, columns=8):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, columns)).astype("float32")
    return x, np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + random.normal(0, 0.1, rows).astype(
        "float32"
    )


def once(name, fit):
    """`fit()`, kept in a file, so that timing a model's calls neither repeats nor measures it."""
    path = Path(os.environ["FITTED_MODELS"], name)
    if not path.exists():
        path.write_bytes(pickle.dumps(fit()))
    return pickle.loads(path.read_bytes())


def plain_network(params, a, hidden):
    for layer in params[:-1]:
        a = hidden(a @ layer["weight"].T + layer["bias"])
    return a @ params[-1]["weight"].T + params[-1]["bias"]


def training(sizes, x, y, epochs, batch, peer):
    import jax
    import jax.numpy as jnp
    import optax

    import jaxnn

    net, adam = jaxnn.mlp(sizes), optax.adam(1e-3)
    start = net.init(0)
    if not peer:
        options = {"trainer": adam, "epochs": epochs, "batch_size": batch, "progress": False}
        return lambda: jaxnn.train(net, start, x, y, **options).params

    @jax.jit
    def loop(params, x, y):
        def step(carry, rows):
            def cost(params):
                return jnp.mean((plain_network(params, x[rows], jnp.tanh) - y[rows]) ** 2)

            loss, gradient = jax.value_and_grad(cost)(carry[0])
            updates, state = adam.update(gradient, carry[1])
            return (optax.apply_updates(carry[0], updates), state), loss

        def epoch(carry, key):
            order = jax.random.permutation(key, len(x)).reshape(-1, batch)
            carry, losses = jax.lax.scan(step, carry, order)
            return carry, losses.mean()

        keys = jax.random.split(jax.random.key(0), epochs)
        return jax.lax.scan(epoch, (params, adam.init(params)), keys)

    return lambda: loop(start, x, y)


@call("process", [1], peer="import jax, optax")
def import_jaxnn(_, peer):
    return lambda: subprocess.check_call(
        [sys.executable, "-c", "import jax, optax" if peer else "import jaxnn"]
    )


@call("hidden units", [16, 1000, 10_000], peer="plain JAX", times=20)
def init(hidden, peer):
    import jax

    import jaxnn

    net, key = jaxnn.mlp([8, hidden, 1]), jax.random.key(0)
    glorot = jax.nn.initializers.glorot_uniform()

    def plain(key):
        shapes = zip(jax.random.split(key), [(8, hidden), (hidden, 1)], strict=True)
        return [(glorot(key, shape), jax.numpy.zeros(shape[1])) for key, shape in shapes]

    return lambda: (plain if peer else net.init)(key)


@call("rows", [1, 1000, 10_000], peer="plain JAX", times=200)
def apply(rows, peer):
    import jax

    import jaxnn

    net, x = jaxnn.mlp([8, 16, 1]), jax.device_put(table(rows)[0])
    params, plain = net.init(0), jax.jit(lambda p, x: plain_network(p, x, jax.numpy.tanh))
    return lambda: (plain if peer else net.apply)(params, x).block_until_ready()


@call("time steps", [100, 10_000, 100_000], peer="plain JAX", times=10)
def simulate(ticks, peer):
    import jax
    import jax.numpy as jnp

    import jaxnn

    net, u = jaxnn.elman([1, 16, 1]), jax.device_put(table(ticks)[0][:, :1])
    params = net.init(0)

    @jax.jit
    def plain(params, u):
        def tick(a, x):
            a = jnp.tanh(params[0]["weight"] @ x + params[0]["bias"] + params[1]["weight"] @ a)
            return a, params[2]["weight"] @ a + params[2]["bias"]

        return jax.lax.scan(tick, jnp.zeros(16), u)

    return lambda: (plain if peer else net.simulate)(params, u)[1].block_until_ready()


@call("rows", [128, 1024, 10_240], peer="plain JAX")
def train(rows, peer):
    x, y = table(rows)
    return training([8, 16, 1], x, y[:, None], 100, 32, peer)


@call("rows", [500, 5000, 50_000], peer="plain JAX")
def train_784_30_10(rows, peer):
    x, _ = table(rows, 784)
    return training([784, 30, 10], x, np.sin(x[:, :10]), 3, 10, peer)


@call("members", [32, 10_000, 100_000])
def train_many(members, _):
    import jaxnn

    data, options = table(256), {"epochs": 10, "batch_size": 32, "progress": False}
    return lambda: jaxnn.train_many(jaxnn.mlp([8, 16, 1]), *data, seeds=members, **options).params


def fitter(peer, classify=False):
    if not peer:
        import jaxnn

        fit = jaxnn.fit_classifier if classify else jaxnn.fit_regressor
        return lambda x, y: fit(x, y, progress=False)
    from sklearn.ensemble import VotingClassifier, VotingRegressor
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    kind = MLPClassifier if classify else MLPRegressor
    members = [(str(seed), kind(random_state=seed)) for seed in range(10)]
    vote = VotingClassifier(members, voting="soft") if classify else VotingRegressor(members)
    return make_pipeline(StandardScaler(), vote).fit


@call("rows", [100, 1000, 10_000], peer="10 scikit-learn MLPs")
def fit_regressor(rows, peer):
    fit, data = fitter(peer), table(rows)
    return lambda: fit(*data)


@call("rows", [100, 1000, 10_000], peer="10 scikit-learn MLPs")
def fit_classifier(rows, peer):
    fit, (x, y) = fitter(peer, classify=True), table(rows)
    return lambda: fit(x, y > 0)


def fitted(peer, classify=False):
    x, y = table(300)
    return once(f"{peer} {classify}", lambda: fitter(peer, classify)(x, y > 0 if classify else y))


@call("rows", [1, 1000, 10_000], peer="10 scikit-learn MLPs", times=20)
def predict(rows, peer):
    model, x = fitted(peer), table(rows)[0]
    return lambda: model.predict(x)


@call("rows", [1, 1000, 10_000], peer="10 scikit-learn MLPs", times=20)
def predict_proba(rows, peer):
    model, x = fitted(peer, classify=True), table(rows)[0]
    return lambda: model.predict_proba(x)


@call("rows", [1, 1000, 10_000], peer="10 scikit-learn MLPs", times=20)
def predict_frame(rows, peer):
    import pandas as pd

    (x, y), names = table(300), list("abcdefgh")
    model = once(f"{peer} frame", lambda: fitter(peer)(pd.DataFrame(x, columns=names), y))
    frame = pd.DataFrame(table(rows)[0], columns=names)
    return lambda: model.predict(frame)


@call("rows", [1, 1000, 10_000], times=20)
def predict_interval(rows, _):
    model, x = fitted(False), table(rows)[0]
    return lambda: model.predict_interval(x)


@call("rows", [10, 1000, 10_000])
def sensitivities(rows, _):
    model, x = fitted(False), table(rows)[0]
    return lambda: model.sensitivities(x)


def identified(ticks, **options):
    import jaxnn

    u, y = systems.record(systems.duffing, ticks, 0.02, 0)
    return lambda: jaxnn.fit_dynamics(u, y, progress=False, **options), (u, y)


FIXED = {"input_delays": [1, 2], "feedback_delays": [1, 2], "neurons": 8, "penalty": 1}


@call("time steps", [200, 2000, 20_000])
def fit_dynamics(ticks, _):
    return identified(ticks)[0]


def simulator():
    fit, past = identified(500, **FIXED)
    return once("simulator", fit), past


def plain_simulator(model):
    """One tick of the same members, as a user would write it: (taps of u, of y), u -> output."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    params = jax.device_put(model.params[0])

    def member(params, past_u, past_y):
        taps = jnp.concatenate([past_u, past_y])
        return plain_network(params[:2], taps, jnp.tanh) + params[2]["weight"] @ taps

    def tick(state, u):
        y = jax.vmap(member, (0, None, 0))(params, *state)
        return (jnp.append(u, state[0][0]), jnp.hstack([y, state[1][:, :1]])), jnp.median(y)

    return tick, (jnp.zeros(2), jnp.zeros((len(params[0]["bias"]), 2)))


@call("time steps", [100, 10_000, 100_000], peer="plain JAX", times=5)
def free_run(ticks, peer):
    import jax

    model, past = simulator()
    u = np.resize(past[0], ticks)
    if not peer:
        return lambda: model.free_run(u, past=past)
    tick, state = plain_simulator(model)
    run = jax.jit(lambda u: jax.lax.scan(tick, state, u)[1])
    return lambda: np.asarray(run(u))


@call("time steps", [100, 10_000, 100_000], times=5)
def forecast(ticks, _):
    model, past = simulator()
    return lambda: model.forecast(np.resize(past[0], ticks), past=past)


@call("time steps", [100, 10_000, 100_000])
def predict_10_ahead(ticks, _):
    model, past = simulator()
    return lambda: model.predict(*(np.resize(each, ticks) for each in past), past=past, ahead=10)


@call("time step", [1], peer="plain JAX", times=2000)
def control_step(_, peer):
    import jax

    model, past = simulator()
    if not peer:
        stepper = model.start(past)
        return lambda: stepper.step(0.1)
    tick, state = plain_simulator(model)
    tick, states = jax.jit(tick), [state]

    def step():
        states[0], y = tick(states[0], 0.1)
        return float(y)

    return step


@call("rows", [100, 1000, 10_000])
def compare_initializers(rows, _):
    import jaxnn

    return lambda: (
        jaxnn.compare_initializers(
            jaxnn.mlp([8, 8, 1]), *table(rows), epochs=20, progress=False
        ).pairs
    )


@call("rows", [100, 1000, 10_000])
def sweep_scale(rows, _):
    import jaxnn

    net, data = jaxnn.mlp([8, 8, 1]), table(rows)
    return lambda: jaxnn.sweep_scale(net, *data, epochs=20, splits=5, progress=False).best_scale


@call("check", [1])
def check_initializer(*_):
    import jaxnn

    return lambda: jaxnn.check_initializer(jaxnn.initializers.uniform(0.1))


@call("hidden units", [10, 100, 1000])
def diagnose(hidden, _):
    import jaxnn

    net, x = jaxnn.mlp([8, hidden, 1]), table(200)[0]
    return lambda: jaxnn.diagnose(net, x)


def wide_model(hidden):
    import jaxnn

    net = jaxnn.mlp([100, hidden, 1])
    return jaxnn.Model(net, net.init(0))


@call("hidden units", [10, 1000, 10_000], times=5)
def save_and_load(hidden, _):
    import jaxnn

    model, folder = wide_model(hidden), tempfile.TemporaryDirectory()
    return lambda: jaxnn.save(model, path := Path(folder.name, "model")) or jaxnn.load(path)


@call("hidden units", [10, 1000, 10_000])
def onnx_export(hidden, _):
    import jaxnn

    model, folder = wide_model(hidden), tempfile.TemporaryDirectory()
    return lambda: jaxnn.onnx.export(model, Path(folder.name, "model.onnx"))


def repeated(name, size, peer):
    warnings.simplefilter("ignore")
    work, counts = (
        globals()[name](size, peer),
        itertools.chain([1], itertools.repeat(CALLS[name][3])),
    )

    def run():
        for _ in range(next(counts)):
            result = work()
        if "jax" in sys.modules:
            sys.modules["jax"].block_until_ready(result)

    return run


def timed(name, size, peer, repeats):
    before = os.listdir(os.environ["FITTED_MODELS"])
    result = measure(repeated, name, size, peer, repeats=repeats)
    had_to_fit = os.listdir(os.environ["FITTED_MODELS"]) != before
    return timed(name, size, peer, repeats) if had_to_fit else result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", nargs="*", default=list(CALLS), choices=CALLS)
    parser.add_argument("--sizes", nargs="*", default=SIZES, choices=SIZES)
    options = parser.parse_args()
    print_setting("scikit-learn")
    folder, rows = tempfile.TemporaryDirectory(), []
    os.environ["FITTED_MODELS"] = folder.name
    for name in options.calls:
        unit, sizes, peer, times = CALLS[name]
        repeats = 1 if name.startswith(("fit", "compare", "sweep", "check", "train_many")) else 5
        for size in (sizes[label] for label in options.sizes if label in sizes):
            ours = timed(name, size, False, repeats)
            row = {
                "call": f"`{name}`",
                "size": f"{size:,} {unit}",
                "cold s": ours["cold"],
                "warm ms": 1000 * ours["warm"] / times,
                "peak MB": round(ours["peak_mb"]),
            }
            if peer:
                theirs = timed(name, size, True, 0 if name.startswith("fit") else repeats)
                row |= {
                    "peer": peer,
                    "speed-up": theirs["warm"] / ours["warm"],
                    "peer cold s": theirs["cold"],
                    "peer MB": round(theirs["peak_mb"]),
                }
            rows.append(row)
            print(*row.values(), file=sys.stderr)
    print_table(rows)


if __name__ == "__main__":
    main()
