"""`net.apply` beside a plain jitted `x @ W.T + b` network, taking turns in one process."""

import itertools
import time

import jax
import jax.numpy as jnp
import numpy as np
from harness import geometric_mean, print_setting, print_table

import jaxnn

NETWORKS = [(2, 4, 1), (4, 8, 3), (8, 16, 1), (64, 64, 10)]
ROWS = [1_000, 1_000_000]


@jax.jit
def plain(params, x):
    for layer in params[:-1]:
        x = jnp.tanh(x @ layer["weight"].T + layer["bias"])
    return x @ params[-1]["weight"].T + params[-1]["bias"]


def seconds(function, params, x, calls=1):
    start = time.perf_counter()
    for _ in range(calls):
        function(params, x).block_until_ready()
    return (time.perf_counter() - start) / calls


def compare(sizes, rows):
    net = jaxnn.mlp(sizes)
    params = net.init(0)
    x = jnp.asarray(np.random.default_rng(0).random((rows, sizes[0]), np.float32))
    functions, calls = (net.apply, plain), 200 if rows <= 1_000 else 1
    cold = [seconds(f, params, x) for f in functions]
    warm = np.median([[seconds(f, params, x, calls) for f in functions] for _ in range(9)], axis=0)
    np.testing.assert_allclose(net.apply(params, x), plain(params, x), atol=1e-5)
    programs = (jax.jit(f).lower(params, x).compile() for f in functions)
    scratch = [program.memory_analysis().temp_size_in_bytes / 2**20 for program in programs]
    return {
        "network": "-".join(map(str, sizes)),
        "rows": f"{rows:,}",
        "jaxnn ms": 1e3 * warm[0],
        "plain ms": 1e3 * warm[1],
        "jaxnn scratch MB": scratch[0],
        "plain scratch MB": scratch[1],
        "speed-up": warm[1] / warm[0],
        "jaxnn cold s": cold[0],
        "plain cold s": cold[1],
    }


if __name__ == "__main__":
    print_setting()
    table = list(itertools.starmap(compare, itertools.product(NETWORKS, ROWS)))
    print_table(table)
    print(f"Geometric mean: {geometric_mean(row['speed-up'] for row in table):.2f}")
