"""NIST's 27 nonlinear regressions, each written as a user's own network, from both starts.

A fit counts if its residual sum of squares matches the certified one to six digits.

    python -m benchmarks.nist FOLDER
"""

import re
from dataclasses import dataclass

import jax
import numpy as np
from jax.numpy import arctan, cos, exp, log, pi, polyval, sin
from scipy.optimize import least_squares

import jaxnn
from benchmarks.harness import print_setting
from benchmarks.public_data import parser


def _rational(b, x):
    top = (len(b) + 1) // 2
    return polyval(b[:top][::-1], x) / (1 + x * polyval(b[top:][::-1], x))


def _enso(b, x):
    waves = [(12, b[1], b[2]), (b[3], b[4], b[5]), (b[6], b[7], b[8])]
    return b[0] + sum(c * cos(2 * pi * x / p) + s * sin(2 * pi * x / p) for p, c, s in waves)


def _gauss(b, x):
    return b[0] * exp(-b[1] * x) + sum(
        b[i] * exp(-(((x - b[i + 1]) / b[i + 2]) ** 2)) for i in (2, 5)
    )


FORMULAS = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD Misra1a": lambda b, x: b[0] * (1 - exp(-b[1] * x)),
    "Chwirut1 Chwirut2": lambda b, x: exp(-b[0] * x) / (b[1] + b[2] * x),
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": _enso,
    "Eckerle4": lambda b, x: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1 Gauss2 Gauss3": _gauss,
    "Hahn1 Kirby2 Thurber": _rational,
    "Lanczos1 Lanczos2 Lanczos3": lambda b, x: (b[::2] * exp(-b[1::2] * x)).sum(),
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, x, z: b[0] - b[1] * x * exp(-b[2] * z),
    "Rat42": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi,
}
BY_PROBLEM = {name: formula for names, formula in FORMULAS.items() for name in names.split()}


@dataclass(frozen=True)
class Formula(jaxnn.Network):
    name: str
    in_size: int
    coefficients: int
    out_size = 1

    def init(self, key, initializer=None):
        return jax.random.normal(key, (self.coefficients,))

    def step(self, params, state, x):
        return state, BY_PROBLEM[self.name](params, *x)[None]


def read(folder, name):
    """The network, the data, the two starts and the certified residual sum of squares."""
    path = folder / "nist_strd" / f"{name}.dat"
    text, table = path.read_text(), np.loadtxt(path, skiprows=60)
    starts = np.array(re.findall(r"^\s*b\d+\s*=\s+(\S+)\s+(\S+)", text, re.MULTILINE), float).T
    certified = float(re.search(r"Residual Sum of Squares:\s+(\S+)", text)[1])
    y = np.asarray(log(table[:, 0])) if name == "Nelson" else table[:, 0]
    return Formula(name, table.shape[1] - 1, starts.shape[1]), table[:, 1:], y, starts, certified


def with_jaxnn(net, x, y, start):
    run = jaxnn.train(net, start, x, y, trainer=jaxnn.LevenbergMarquardt(), epochs=20_000)
    return run.loss * len(y)


def with_scipy(method):
    def fit(net, x, y, start):
        residuals = jax.jit(lambda b: net.apply(b, x)[:, 0] - y)
        tight = dict.fromkeys(["ftol", "xtol", "gtol"], 1e-15)
        jacobian = jax.jit(jax.jacfwd(residuals))
        return (
            2
            * least_squares(
                residuals, start, jacobian, method=method, max_nfev=20_000, **tight
            ).cost
        )

    return fit


def main():
    folder = parser(__doc__).parse_args().folder
    print_setting("scipy")
    fitters = {"jaxnn": with_jaxnn, "SciPy lm": with_scipy("lm"), "SciPy trf": with_scipy("trf")}
    for library, fit in fitters.items():
        missed = []
        for name in BY_PROBLEM:
            net, x, y, starts, certified = read(folder, name)
            for number, start in enumerate(starts, 1):
                if not abs(fit(net, x, y, start) / certified - 1) < 1e-6:
                    missed.append((name, number))
        solved = len(BY_PROBLEM) - len({name for name, _ in missed})
        print(
            f"{library}: {solved} of 27 from both starts. Missed (problem, start): {missed}",
            flush=True,
        )


if __name__ == "__main__":
    with jax.enable_x64(True):
        main()
