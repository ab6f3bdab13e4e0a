"""A closed-loop Levenberg-Marquardt step, beside `jacfwd` through the scan and pyrenn.

The network is a NARX with 4 + 4 taps and 16 neurons (161 weights), in float32 (pyrenn: float64).

    python -m benchmarks.closed_loop
"""

import contextlib
import io

import numpy as np

from benchmarks.harness import measure, print_setting, print_table

DELAYS, HIDDEN, STEPS = [1, 2, 3, 4], 16, 5


def record(ticks):
    u = np.random.default_rng(0).normal(size=(ticks, 1)).astype("float32")
    return u, np.tanh(np.convolve(u[:, 0], 0.7 ** np.arange(20))[:ticks, None] / 2).astype(
        "float32"
    )


def network():
    import jaxnn

    net = jaxnn.narx([1, HIDDEN, 1], DELAYS, DELAYS)
    return net, net.init(0, jaxnn.initializers.uniform(0.1))


def with_jaxnn(ticks):
    import jaxnn

    (net, params), data, trainer = network(), record(ticks), jaxnn.LevenbergMarquardt()
    return lambda: {
        "steps": jaxnn.train(
            net, params, *data, trainer=trainer, epochs=STEPS, progress=False
        ).epochs
    }


def with_jacfwd(ticks):
    """One solve and one trial for each step, which is the least that a step can take."""
    import jax
    import jax.numpy as jnp
    from jax.flatten_util import ravel_pytree

    start, unravel = ravel_pytree(network()[1])

    def residuals(w, u, y):
        first, last = unravel(w)

        def tick(past, now):
            hidden = jnp.tanh(first["weight"] @ past.ravel() + first["bias"])
            output = last["weight"] @ hidden + last["bias"]
            return jnp.hstack([jnp.stack([now, output]), past[:, :-1]]), output

        return (jax.lax.scan(tick, jnp.zeros((2, len(DELAYS))), u)[1] - y).ravel()

    @jax.jit
    def step(w, errors, *data):
        j = jax.jacfwd(residuals)(w, *data)
        w -= jax.scipy.linalg.solve(j.T @ j + 10 * jnp.eye(len(w)), j.T @ errors, assume_a="pos")
        return w, residuals(w, *data)

    data = jax.device_put(record(ticks))
    errors = residuals(start, *data)

    def work():
        state = start, errors
        for _ in range(STEPS):
            state = step(*state, *data)
        return {"steps": jax.block_until_ready(state) and STEPS}

    return work


def with_pyrenn(ticks):
    import pyrenn

    def work():
        net = pyrenn.CreateNN([1, HIDDEN, 1], dIn=DELAYS, dOut=DELAYS)
        net["w"] *= 0.2
        with contextlib.redirect_stdout(io.StringIO()):
            net = pyrenn.train_LM(*(each.T.astype(float) for each in record(ticks)), net, k_max=1)
        return {"steps": len(net["ErrorHistory"])}

    return work


def main():
    print_setting()
    rows = []
    for ticks, peers in [(5000, [with_jacfwd, with_pyrenn]), (100_000, [with_jacfwd]), (10**6, [])]:
        for prepare in [with_jaxnn, *peers]:
            result = measure(prepare, ticks, repeats=0 if prepare is with_pyrenn else 2)
            rows.append(
                {
                    "time steps": f"{ticks:,}",
                    "library": prepare.__name__.removeprefix("with_"),
                    "ms a step": 1000 * result["warm"] / result["steps"],
                    "cold s": result["cold"],
                    "peak MB": round(result["peak_mb"]),
                }
            )
    print_table(rows)


if __name__ == "__main__":
    main()
