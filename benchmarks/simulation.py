"""An Elman network's `simulate`, and its gradient, beside a plain lax.scan and PyTorch's nn.RNN.

All three get the same weights and the same (sequences, ticks, inputs) array, and must agree.
"""

import argparse
import itertools
import time

import numpy as np
from harness import geometric_mean, measure, print_setting, print_table

NETWORKS = [(1, 8, 1), (4, 32, 2)]
LOADS = [(1_000, 1), (1_000, 256), (100_000, 1), (100_000, 16)]


def problem(sizes, ticks, sequences):
    random, (n, m, k) = np.random.default_rng(0), sizes
    shapes = [(m, n), (m,), (m, m), (k, m), (k,)]
    weights = [(random.uniform(-1, 1, shape) / np.sqrt(m)).astype("f") for shape in shapes]
    u = random.standard_normal((sequences, ticks, n), np.float32)
    return weights, u if sequences > 1 else u[0]


def with_jax(simulate, params, u, recurrent):
    import jax

    gradient = jax.jit(jax.grad(lambda params, u: (simulate(params, u) ** 2).mean()))
    params, u = jax.device_put((params, u))
    return (
        lambda: simulate(params, u).block_until_ready(),
        lambda: recurrent(gradient(params, u)).block_until_ready(),
    )


def ours(sizes, weights, u):
    import jaxnn

    net, (w, b, r, v, c) = jaxnn.elman(sizes), weights
    params = {"weight": w, "bias": b}, {"weight": r}, {"weight": v, "bias": c}
    return with_jax(lambda p, u: net.simulate(p, u)[1], params, u, lambda g: g[1]["weight"])


def plain_scan(sizes, weights, u):
    import jax
    import jax.numpy as jnp

    @jax.jit
    def simulate(params, u):
        w, b, r, v, c = params

        def tick(a, p):
            a = jnp.tanh(p @ w.T + b + a @ r.T)
            return a, a @ v.T + c

        _, y = jax.lax.scan(tick, jnp.zeros((*u.shape[:-2], len(b))), jnp.moveaxis(u, -2, 0))
        return jnp.moveaxis(y, 0, -2)

    return with_jax(simulate, weights, u, lambda gradient: gradient[2])


def pytorch(sizes, weights, u):
    import torch

    rnn, last = torch.nn.RNN(*sizes[:2], batch_first=True), torch.nn.Linear(*sizes[1:])
    params = [rnn.weight_ih_l0, rnn.bias_ih_l0, rnn.weight_hh_l0, last.weight, last.bias]
    with torch.no_grad():
        rnn.bias_hh_l0.zero_().requires_grad_(False)
        for param, values in zip(params, weights, strict=True):
            param.copy_(torch.from_numpy(values))
    u = torch.from_numpy(u)

    def simulate():
        return last(rnn(u)[0])

    def gradient():
        return torch.autograd.grad((simulate() ** 2).mean(), params)[2]

    return torch.inference_mode()(simulate), gradient


CONTENDERS = {"jaxnn": ours, "scan": plain_scan, "nn.RNN": pytorch}


def timed(call):
    """The first call's time, the best of at least 0.15 s of later ones, and a checksum."""
    times = []
    while len(times) < 2 or sum(times[1:]) < 0.15:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return times[0], min(times[1:]), np.abs(np.asarray(result)).sum(dtype=float)


def prepare(name, sizes):
    def work():
        figures = {}
        for load in LOADS:
            calls = CONTENDERS[name](sizes, *problem(sizes, *load))
            for task, call in zip(["simulate", "gradient"], calls, strict=True):
                figures[task, *load] = timed(call)
        return figures

    return work


def main(networks, names):
    print_setting("torch")
    rows = []
    for sizes in networks:
        results = {name: measure(prepare, name, sizes, repeats=0) for name in names}
        label = "-".join(map(str, sizes))
        print(label, "peak MB:", {name: round(each["peak_mb"]) for name, each in results.items()})
        for task, (steps, sequences) in itertools.product(("simulate", "gradient"), LOADS):
            figures = (each[task, steps, sequences] for each in results.values())
            cold, warm, checksum = zip(*figures, strict=True)
            np.testing.assert_allclose(checksum, checksum[0], rtol=2e-3)
            rows.append(
                {
                    "network": label,
                    "task": task,
                    "time steps": f"{steps:,}",
                    "sequences": sequences,
                    **{f"{name} ms": 1e3 * each for name, each in zip(names, warm, strict=True)},
                    "speed-up": min(warm[1:]) / warm[0],
                    **{f"{name} cold s": each for name, each in zip(names, cold, strict=True)},
                }
            )
    print_table(rows)
    print(f"Geometric mean over the faster peer: {geometric_mean(r['speed-up'] for r in rows):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs=3, help="inputs, hidden neurons and outputs")
    parser.add_argument("--no-torch", action="store_true", help="save three minutes")
    options = parser.parse_args()
    names = list(CONTENDERS)[: 2 if options.no_torch else 3]
    main([tuple(options.sizes)] if options.sizes else NETWORKS, names)
