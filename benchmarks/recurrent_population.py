"""`train_many` on Elman and closed-loop NARX networks, beside a hand-written `jit(vmap(scan))`.

Both sides backpropagate through whole records with Adam, from Glorot weights, in full batches.

    python -m benchmarks.recurrent_population [--cases 0 2]
"""

import argparse
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from benchmarks.harness import geometric_mean, measure, print_setting, print_table

RATE = 0.01


class Case(NamedTuple):
    kind: str
    hidden: int
    records: int
    ticks: int
    members: int
    epochs: int

    def data(self):
        random = np.random.default_rng(0)
        u = random.normal(size=(self.records, self.ticks, 1))
        y = np.tanh(lfilter([0, 0.5, 0.3], [1, -0.6, 0.2], u, axis=1))
        return u.astype("float32"), random.normal(y, 0.1).astype("float32")


CASES = [
    Case("elman", 8, 8, 100, 256, 100),
    Case("narx", 8, 8, 100, 256, 100),
    Case("elman", 6, 1, 500, 512, 100),
    Case("narx", 6, 1, 500, 512, 100),
]


def with_jaxnn(case):
    import optax

    import jaxnn

    net, data = getattr(jaxnn, case.kind)([1, case.hidden, 1]), case.data()
    settings = {"trainer": jaxnn.Optax(optax.adam, learning_rate=RATE), "epochs": case.epochs}

    def work():
        runs = jaxnn.train_many(net, *data, seeds=case.members, progress=False, **settings)
        return {"loss": float(np.median(runs.loss))}

    return work


def by_hand(case):
    import jax
    import jax.numpy as jnp
    import optax

    adam, glorot, n = optax.adam(RATE), jax.nn.initializers.glorot_uniform(), case.hidden

    def elman(p, a, u):
        a = jnp.tanh(u @ p["in"] + p["b"] + a @ p["context"])
        return a, a @ p["out"] + p["c"]

    def narx(p, taps, u):
        y = jnp.tanh(taps @ p["in"] + p["b"]) @ p["out"] + p["c"]
        return jnp.hstack([u, taps[:, :1], y, taps[:, 2:3]]), y

    tick, state_size, shapes = {
        "elman": (elman, n, {"in": (1, n), "context": (n, n), "out": (n, 1)}),
        "narx": (narx, 4, {"in": (4, n), "out": (n, 1)}),
    }[case.kind]

    def cost(p, u, y):
        rest = jnp.zeros((case.records, state_size))
        return jnp.mean((jax.lax.scan(lambda *now: tick(p, *now), rest, u)[1] - y) ** 2)

    def train(key, u, y):
        keys = iter(jax.random.split(key, len(shapes)))
        p = {name: glorot(next(keys), shape) for name, shape in shapes.items()}
        p |= {"b": jnp.zeros(n), "c": jnp.zeros(1)}

        def epoch(carry, _):
            loss, gradient = jax.value_and_grad(cost)(carry[0], u, y)
            updates, state = adam.update(gradient, carry[1])
            return (optax.apply_updates(carry[0], updates), state), loss

        (p, _), history = jax.lax.scan(epoch, (p, adam.init(p)), length=case.epochs)
        return p, history, cost(p, u, y)

    train_all = jax.jit(jax.vmap(train, (0, None, None)))
    keys = jax.random.split(jax.random.key(0), case.members)
    data = [jnp.asarray(each.swapaxes(0, 1)) for each in case.data()]
    return lambda: {"loss": float(np.median(train_all(keys, *data)[2]))}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="*", type=int, default=range(len(CASES)))
    print_setting("optax")
    rows = []
    for case in (CASES[index] for index in parser.parse_args().cases):
        ours, theirs = (measure(each, case, repeats=3) for each in (with_jaxnn, by_hand))
        row = {"network": f"{case.kind} 1-{case.hidden}-1", "records": case.records}
        row |= {"ticks": case.ticks, "members": case.members, "warm s": ours["warm"]}
        row["× scan"] = theirs["warm"] / ours["warm"]
        for figure, label in {"cold": "cold s", "peak_mb": "MB", "loss": "loss"}.items():
            row |= {label: ours[figure], f"scan {label}": theirs[figure]}
        rows.append(row)
    print_table(rows)
    print(f"Geometric mean {geometric_mean(row['× scan'] for row in rows):.2f}x")


if __name__ == "__main__":
    main()
