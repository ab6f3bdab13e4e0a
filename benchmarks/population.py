"""`train_many` beside Equinox + Optax, a batched PyTorch ensemble and a scikit-learn loop.

All train the same tanh networks from Glorot weights with Adam on the mean squared error, with a
fresh permutation for every member and epoch. scikit-learn trains a few members, and its time is
scaled up to the whole population.

    python -m benchmarks.population [--peers equinox torch sklearn] [--cases 0 2] [--others]
"""

import argparse
import itertools
import sys
from typing import NamedTuple

import numpy as np

from benchmarks.harness import geometric_mean, measure, print_setting, print_table

RATE = 0.01


class Case(NamedTuple):
    sizes: tuple[int, ...]
    rows: int
    batch: int
    members: int
    epochs: int

    def data(self):
        random = np.random.default_rng(0)
        x = random.normal(size=(self.rows, self.sizes[0]))
        y = np.sin(x @ random.normal(size=(self.sizes[0], self.sizes[-1])) / self.sizes[0] ** 0.5)
        return x.astype("float32"), random.normal(y, 0.2).astype("float32")

    def gigaflop(self):
        """Forward and two backward products in each layer, but none into the inputs."""
        weights = [n * m for n, m in itertools.pairwise(self.sizes)]
        return (6 * sum(weights) - 2 * weights[0]) * self.rows * self.members * self.epochs / 1e9


CASES = [
    Case((2, 4, 1), 200, 200, 2000, 300),
    Case((4, 8, 3), 160, 16, 1000, 50),
    Case((8, 16, 1), 1024, 32, 256, 40),
    Case((36, 16, 6), 2560, 64, 128, 15),
    Case((16, 32, 32, 1), 256, 256, 64, 300),
    Case((10, 20, 20, 2), 960, 48, 200, 15),
    Case((64, 64, 10), 1792, 64, 32, 40),
]
OTHERS = [
    Case((3, 5, 2), 96, 12, 1500, 60),
    Case((1, 12, 1), 64, 64, 1000, 400),
    Case((7, 11, 1), 500, 25, 300, 60),
    Case((9, 6, 6, 4), 360, 40, 400, 50),
    Case((2, 3, 1), 4, 4, 5000, 1000),
    Case((12, 10, 3), 700, 700, 200, 100),
    Case((20, 14, 5), 640, 32, 150, 40),
]
"""Small shapes that no tuning has seen."""


def with_jaxnn(case):
    import optax

    import jaxnn

    x, y = case.data()

    def work():
        runs = jaxnn.train_many(
            jaxnn.mlp(case.sizes),
            x,
            y,
            seeds=case.members,
            trainer=jaxnn.Optax(optax.adam, learning_rate=RATE),
            epochs=case.epochs,
            batch_size=case.batch,
            progress=False,
        )
        return {"loss": float(np.median(runs.loss))}

    return work


def with_equinox(case):
    import equinox as eqx
    import jax
    import jax.numpy as jnp
    import optax

    adam, glorot = optax.adam(RATE), jax.nn.initializers.glorot_uniform()

    def layer(n, m, key):
        start = glorot(key, (m, n)), jnp.zeros(m)
        return eqx.tree_at(lambda it: (it.weight, it.bias), eqx.nn.Linear(n, m, key=key), start)

    def cost(layers, x, y):
        def network(a):
            for hidden in layers[:-1]:
                a = jnp.tanh(hidden(a))
            return layers[-1](a)

        return jnp.mean((jax.vmap(network)(x) - y) ** 2)

    def train(key, x, y):
        order_key, *keys = jax.random.split(key, len(case.sizes))
        layers = list(map(layer, case.sizes, case.sizes[1:], keys))

        def step(carry, rows):
            batch = (x, y) if rows is None else (x[rows], y[rows])
            loss, gradient = jax.value_and_grad(cost)(carry[0], *batch)
            updates, state = adam.update(gradient, carry[1])
            return (eqx.apply_updates(carry[0], updates), state), loss

        def epoch(carry, key):
            if case.batch == case.rows:
                return step(carry, None)
            order = jax.random.permutation(key, case.rows).reshape(-1, case.batch)
            carry, losses = jax.lax.scan(step, carry, order)
            return carry, losses.mean()

        epoch_keys = jax.random.split(order_key, case.epochs)
        (layers, _), history = jax.lax.scan(epoch, (layers, adam.init(layers)), epoch_keys)
        return layers, history, cost(layers, x, y)

    train_all = jax.jit(jax.vmap(train, (0, None, None)))
    arguments = jax.random.split(jax.random.key(0), case.members), *map(jnp.asarray, case.data())
    return lambda: {"loss": float(np.median(train_all(*arguments)[2]))}


def with_torch(case):
    import torch

    torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
    x, y = map(torch.tensor, case.data())

    def costs(layers, x, y):
        a = x.expand(case.members, -1, -1)
        for index, (weight, bias) in enumerate(layers):
            a = torch.baddbmm(bias, a.tanh() if index else a, weight)
        return ((a - y) ** 2).mean(dim=(1, 2))

    def work():
        torch.manual_seed(0)
        layers = [
            (
                (2 * torch.rand(case.members, n, m) - 1) * (6 / (n + m)) ** 0.5,
                torch.zeros(case.members, 1, m),
            )
            for n, m in itertools.pairwise(case.sizes)
        ]
        adam = torch.optim.Adam(
            [p.requires_grad_() for pair in layers for p in pair], RATE, fused=True
        )
        for _ in range(case.epochs):
            batches = [slice(None)]
            if case.batch < case.rows:
                batches = (
                    torch.rand(case.members, case.rows).argsort(dim=1).split(case.batch, dim=1)
                )
            for rows in batches:
                adam.zero_grad()
                costs(layers, x[rows], y[rows]).sum().backward()
                adam.step()
        return {"loss": costs(layers, x, y).median().item()}

    return work


def with_sklearn(case):
    import warnings

    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPRegressor

    warnings.simplefilter("ignore", ConvergenceWarning)
    x, y = case.data()
    y, sample = y.squeeze(), 4

    def final_loss(seed):
        network = MLPRegressor(
            hidden_layer_sizes=case.sizes[1:-1],
            activation="tanh",
            alpha=0,
            batch_size=case.batch,
            learning_rate_init=RATE,
            max_iter=case.epochs,
            n_iter_no_change=case.epochs,
            shuffle=case.batch < case.rows,
            random_state=seed,
        )
        return np.mean((network.fit(x, y).predict(x) - y) ** 2)

    return lambda: {
        "loss": np.median([*map(final_loss, range(sample))]),
        "scale": case.members / sample,
    }


def large_product(size=2048):
    import jax

    a, multiply = jax.numpy.ones((size, size)), jax.jit(lambda a: a @ a)
    return lambda: {"gigaflop": 2 * len(multiply(a).block_until_ready()) ** 3 / 1e9}


PEERS = {"equinox": with_equinox, "torch": with_torch, "sklearn": with_sklearn}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=PEERS)
    parser.add_argument("--cases", nargs="*", type=int, default=range(len(CASES)))
    parser.add_argument("--members", nargs="*", type=int, help="for an accelerator: 1000 to 100000")
    parser.add_argument("--others", action="store_true", help="take the other small shapes")
    options = parser.parse_args()
    cases = OTHERS if options.others else CASES
    print_setting("optax")
    ceiling = measure(large_product)
    peak = ceiling["gigaflop"] / ceiling["warm"]
    print(f"A large float32 product reaches {peak:.0f} GFLOP/s.\n")

    speeds, costs = [], []
    for index, members in itertools.product(options.cases, options.members or [None]):
        case = cases[index]._replace(members=members or cases[index].members)
        found = {}
        # The close rivals take two turns, so that a slow spell of the machine decides less.
        again = ["jaxnn", "equinox"] * ("equinox" in options.peers)
        for name in ["jaxnn", *options.peers, *again]:
            prepare, repeats = PEERS.get(name, with_jaxnn), 4 if name in ("jaxnn", "equinox") else 1
            result = measure(prepare, case, repeats=repeats)
            print(case.sizes, name, result, file=sys.stderr)
            for time in ("cold", "warm"):
                before = found.get(name, {}).get(time, np.inf)
                result[time] = min(result[time] * result.get("scale", 1), before)
            found[name] = result
        network, ours = "-".join(map(str, case.sizes)), found["jaxnn"]["warm"]
        speeds.append(
            {
                "network": network,
                "rows": f"{case.rows:,}",
                "batch": case.batch,
                "members": f"{case.members:,}",
                "warm s": ours,
                "GFLOP/s": case.gigaflop() / ours,
                **{f"× {peer}": found[peer]["warm"] / ours for peer in options.peers},
            }
        )
        costs.append({"network": network})
        for figure, label in {"cold": "cold s", "peak_mb": "MB", "loss": "loss"}.items():
            costs[-1] |= {f"{name} {label}": found[name][figure] for name in found}
    print_table(speeds)
    print_table(costs)
    for peer in options.peers:
        ratios = [row[f"× {peer}"] for row in speeds]
        print(f"{peer}: geometric mean {geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
