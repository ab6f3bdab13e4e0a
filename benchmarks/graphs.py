"""Large sparse graphs: the time to build, draw, compile and run them, and their memory."""

import argparse
import time

import numpy as np
from harness import measure, print_setting, print_table

KINDS = ["synchronous", "topological", "chain with a hub"]
ROWS = 32


def edges_of(kind, neurons):
    if kind == "chain with a hub":
        return [(i, j) for i in range(neurons - 1) for j in sorted({i + 1, neurons - 1})]
    random = np.random.default_rng(0)
    pairs = random.integers(0, neurons, (11 * neurons, 2))
    pairs = np.sort(pairs) if kind == "topological" else pairs
    pairs = np.unique(pairs[(pairs[:, 0] != pairs[:, 1]) & (pairs[:, 1] > 0)], axis=0)
    return random.permutation(pairs)[: 10 * neurons].tolist()


def prepare(kind, neurons):
    import jax

    import jaxnn

    edges, figures = edges_of(kind, neurons), {}
    order = "synchronous" if kind == "synchronous" else "topological"

    def timed(name, function, *arguments):
        start = time.perf_counter()
        result = jax.block_until_ready(function(*arguments))
        figures[name] = time.perf_counter() - start
        return result

    def work():
        net = timed(
            "build s", lambda: jaxnn.Graph([0], [neurons - 1], edges, order, neurons=range(neurons))
        )
        params, u = timed("init s", net.init, 0), np.ones((ROWS, 1), np.float32)
        gradient = jax.jit(jax.grad(lambda params, u: net.simulate(params, u)[1].sum()))
        for name, function in {"run": net.simulate, "gradient": gradient}.items():
            timed(f"{name} cold s", function, params, u)
            timed(f"{name} warm s", function, params, u)
        return {"edges": len(edges), "levels": len(net.levels), **figures}

    return work


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--neurons", type=int, default=10_000)
    neurons = parser.parse_args().neurons
    print_setting()
    rows = [{"graph": kind} | measure(prepare, kind, neurons, repeats=0) for kind in KINDS]
    print_table([{k: v for k, v in row.items() if k not in ("cold", "warm")} for row in rows])
