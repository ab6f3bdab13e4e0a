"""Levenberg-Marquardt beside torch-levenberg-marquardt, Optimistix, SciPy and pyrenn.

All start one tanh network from the same weights, and fit a noisy teacher network. Each library
keeps its own damping rule, and is timed on 10 steps and on reaching a mean squared error of 1.2
times the noise variance. SciPy and pyrenn work in float64, the others in float32.

    python -m benchmarks.levenberg_marquardt [--peers torch optimistix scipy pyrenn] [--cases 0 2]
"""

import argparse
import contextlib
import io
import itertools
import sys
from typing import NamedTuple

import numpy as np

from benchmarks.harness import geometric_mean, measure, print_setting, print_table

NOISE, STEPS, MOST_STEPS = 0.1, 10, 200
GOAL = 1.2 * NOISE**2


class Case(NamedTuple):
    sizes: tuple[int, ...]
    rows: int

    def layers(self, seed, scale=1.0):
        random = np.random.default_rng(seed)
        return [
            (random.normal(0, scale / n**0.5, (m, n)), random.normal(0, 0.3, m))
            for n, m in itertools.pairwise(self.sizes)
        ]

    def data(self):
        random = np.random.default_rng(0)
        x = random.normal(size=(self.rows, self.sizes[0]))
        teacher = Case((self.sizes[0], self.sizes[1] // 2, self.sizes[-1]), 0).layers(1, 2.0)
        return x, random.normal(forward(teacher, x), NOISE)

    @property
    def parameters(self):
        return sum((n + 1) * m for n, m in itertools.pairwise(self.sizes))


def forward(layers, a, tanh=np.tanh):
    for weight, bias in layers[:-1]:
        a = tanh(a @ weight.T + bias)
    return a @ layers[-1][0].T + layers[-1][1]


CASES = [
    Case((5, 7, 1), 500),
    Case((8, 16, 1), 1030),
    Case((6, 12, 3), 2000),
    Case((10, 14, 14, 1), 5000),
    Case((10, 32, 1), 50_000),
    Case((21, 40, 3), 10_000),
    Case((23, 40, 1), 2000),
]


def with_jaxnn(case, steps, goal):
    import jaxnn

    x, y = (values.astype("float32") for values in case.data())
    params = tuple({"weight": weight, "bias": bias} for weight, bias in case.layers(2))
    net, trainer = jaxnn.mlp(case.sizes), jaxnn.LevenbergMarquardt()

    def work():
        run = jaxnn.train(
            net, params, x, y, trainer=trainer, epochs=steps, goal=goal, progress=False
        )
        return {"steps": run.epochs, "loss": run.loss}

    return work


def with_torch(case, steps, goal):
    import torch
    import torch_levenberg_marquardt as tlm

    torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
    x, y = (torch.tensor(values, dtype=torch.float32) for values in case.data())

    def work():
        modules = []
        for weight, bias in case.layers(2):
            linear = torch.nn.Linear(*weight.shape[::-1])
            linear.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
            modules += [linear, torch.nn.Tanh()]
        model = torch.nn.Sequential(*modules[:-1])
        trainer = tlm.training.LevenbergMarquardtModule(
            model, tlm.loss.MSELoss(), solve_method="cholesky", max_batch_size=5000
        )
        for step in range(1, steps + 1):
            _, _, stop, _ = trainer.training_step(x, y)
            if goal or stop or step == steps:
                with torch.no_grad():
                    loss = ((model(x) - y) ** 2).mean().item()
                if stop or loss <= (goal or 0):
                    break
        return {"steps": step, "loss": loss}

    return work


def with_optimistix(case, steps, goal):
    import equinox
    import jax
    import jax.numpy as jnp
    import lineax
    import optimistix

    data, start = jax.tree.map(jnp.asarray, (case.data(), case.layers(2)))
    solver = optimistix.LevenbergMarquardt(0, 0, linear_solver=lineax.Normal(lineax.Cholesky()))

    def residuals(layers, data):
        return forward(layers, data[0], jnp.tanh) - data[1]

    @jax.jit
    def solve(start, data, steps):
        def function(layers, data):
            return residuals(layers, data), None

        setting = {"fn": function, "args": data, "options": {}, "tags": frozenset()}
        shape = jax.eval_shape(residuals, start, data)
        state = solver.init(y=start, f_struct=shape, aux_struct=None, **setting)
        moving, fixed = equinox.partition(state, equinox.is_array)

        def step(carry):
            count, layers, moving, _ = carry
            layers, state, _ = solver.step(
                y=layers, state=equinox.combine(moving, fixed), **setting
            )
            loss = jnp.mean(state.f_info.residual**2)
            return count + 1, layers, equinox.filter(state, equinox.is_array), loss

        def unfinished(carry):
            return (carry[0] < steps) & (carry[3] > (goal or 0))

        return jax.lax.while_loop(unfinished, step, (0, start, moving, jnp.inf))[::3]

    return lambda: dict(
        zip(["steps", "loss"], jax.device_get(solve(start, data, steps)), strict=True)
    )


def with_scipy(case, steps, goal):
    import jax
    import jax.numpy as jnp
    from jax.flatten_util import ravel_pytree
    from scipy.optimize import least_squares

    jax.config.update("jax_enable_x64", True)
    x, y = case.data()
    start, unravel = ravel_pytree(case.layers(2))
    outputs = jax.jit(lambda w, x: forward(unravel(w), x, jnp.tanh))
    jacobian = jax.jit(jax.vmap(jax.jacrev(outputs), (None, 0)))

    def work():
        counts = {"steps": 0, "loss": np.inf}

        def residuals(w):
            errors = (np.asarray(outputs(w, x)) - y).ravel()
            counts["loss"] = min(counts["loss"], np.mean(errors**2))
            return errors

        def rows(w):
            if counts["steps"] == steps or counts["loss"] <= (goal or 0):
                raise StopIteration
            counts["steps"] += 1
            return np.asarray(jacobian(w, x)).reshape(-1, len(w))

        with contextlib.suppress(StopIteration):
            least_squares(residuals, np.asarray(start), rows, method="lm", x_scale=1.0)
        return counts

    return work


def with_pyrenn(case, steps, goal):
    import pyrenn

    x, y = case.data()

    def work():
        net = pyrenn.CreateNN(list(case.sizes))
        net["w"] = np.concatenate(
            [np.r_[weight.ravel("F"), bias] for weight, bias in case.layers(2)]
        )
        net["normP"], net["normY"] = np.ones(x.shape[1]), np.ones(y.shape[1])
        with contextlib.redirect_stdout(io.StringIO()):
            net = pyrenn.train_LM(x.T, y.T, net, k_max=steps, E_stop=(goal or 0) * y.size)
        return {
            "steps": len(net["ErrorHistory"]),
            "loss": np.mean((pyrenn.NNOut(x.T, net).T.reshape(y.shape) - y) ** 2),
        }

    return work


PEERS = {
    "torch": with_torch,
    "optimistix": with_optimistix,
    "scipy": with_scipy,
    "pyrenn": with_pyrenn,
}
# Past these sizes (residuals x parameters) a peer takes minutes, and is far behind already.
LARGEST = {"optimistix": 3e6, "scipy": 4e5, "pyrenn": 2e5}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=PEERS)
    parser.add_argument("--cases", nargs="*", type=int, default=range(len(CASES)))
    parser.add_argument("--all-sizes", action="store_true", help="run slow peers on large cases")
    options = parser.parse_args()
    print_setting()
    per_step, to_goal, costs, speed_ups = [], [], [], {"a step": [], "to the goal": []}
    for case in (CASES[index] for index in options.cases):
        size = case.rows * case.sizes[-1] * case.parameters
        peers = {
            p: PEERS[p] for p in options.peers if options.all_sizes or size <= LARGEST.get(p, size)
        }
        step_ms, goal_ms, cold, peak = {}, {}, {}, {}
        for name, prepare in {"jaxnn": with_jaxnn, **peers}.items():
            repeats = 0 if name == "pyrenn" else 20 if size < 2e5 else 3 if size < 1e7 else 1
            short = measure(prepare, case, 2 if name == "pyrenn" else STEPS, None, repeats=repeats)
            whole = measure(prepare, case, MOST_STEPS, GOAL, repeats=repeats)
            step_ms[name] = 1000 * short["warm"] / short["steps"]
            goal_ms[name] = 1000 * whole["warm"] if whole["loss"] <= 1.001 * GOAL else np.inf
            cold[f"{name} cold s"], peak[f"{name} MB"] = whole["cold"], whole["peak_mb"]
            print(case.sizes, name, whole, file=sys.stderr)
        network = {"network": "-".join(map(str, case.sizes))}
        sizes = {"weights": f"{case.parameters:,}", "rows": f"{case.rows:,}"}
        per_step.append(network | sizes | step_ms)
        to_goal.append(network | goal_ms)
        costs.append(network | cold | peak)
        if peers:
            for ratios, times in zip(speed_ups.values(), (step_ms, goal_ms), strict=True):
                ratios.append(min(times[peer] for peer in peers) / times["jaxnn"])
    for title, table in {"ms a step": per_step, "ms to the goal": to_goal, "costs": costs}.items():
        print(title, end="\n\n")
        print_table(table)
    for label, ratios in speed_ups.items():
        if ratios:
            print(
                f"Against the fastest peer, {label}: geometric mean {geometric_mean(ratios):.2f}x;",
                np.round(ratios, 2),
            )


if __name__ == "__main__":
    main()
