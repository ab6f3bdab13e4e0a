"""`fit_dynamics` with its defaults, beside a linear ARX model and SysIdentPy, in free run.

Each peer gets the lags (and degree) that run best on the last quarter of the training record.

    python -m benchmarks.identification FOLDER [--systems emps] [--keys 5]
"""

import itertools
import time
import warnings

import numpy as np

import jaxnn
from benchmarks import systems
from benchmarks.harness import print_setting, print_table
from benchmarks.public_data import parser, recordings

# The factor to the reported unit, and how many test outputs may set the state.
PUBLIC = {
    "cascaded_tanks": (1, 50),
    "silverbox": (1000, 50),
    "emps": (1000, 20),
    "gas_furnace": (1, 50),
    "santafe_laser": (1, 50),
}
GENERATED = {case[0].__name__: case for case in systems.CASES}


def rmse(errors):
    with np.errstate(over="ignore"):
        return float(np.sqrt(np.mean(np.nan_to_num(errors, nan=np.inf) ** 2)))


def cut(record, rows):
    return tuple(None if signal is None else signal[rows] for signal in record)


def arx(train, lags):
    def regressors(u, y, t):
        past = [y[t - d] for d in range(1, lags + 1)]
        return [*past, *([] if u is None else (u[t - d] for d in range(lags + 1))), t * 0 + 1]

    ticks = np.arange(lags, len(train[1]))
    weights = np.linalg.lstsq(np.column_stack(regressors(*train, ticks)), train[1][lags:])[0]

    def free_run(u, y, lead):
        y = y.copy()
        for t in range(lead, len(y)):
            y[t] = weights @ regressors(u, y, t)
        return y[lead:]

    return free_run


def sysidentpy(train, lags, degree):
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS
    from sysidentpy.parameter_estimation import LeastSquares

    def column(signal):
        return None if signal is None else signal[:, None]

    model = FROLS(
        ylag=lags,
        xlag=lags,
        basis_function=Polynomial(degree=degree),
        estimator=LeastSquares(),
        order_selection=True,
        n_info_values=25,
        model_type="NAR" if train[0] is None else "NARMAX",
    )
    u, y = cut(train, slice(-20_000, None))
    model.fit(X=column(u), y=column(y))

    def free_run(u, y, lead):
        u, y = cut((u, y), slice(lead - model.max_lag, None))
        horizon = len(y) - model.max_lag if u is None else None
        run = model.predict(X=column(u), y=column(y[: model.max_lag]), forecast_horizon=horizon)
        return run[model.max_lag :, 0]

    return free_run


PEERS = {
    "ARX": (arx, [(lags,) for lags in (2, 3, 5, 10, 20, 50)]),
    "SysIdentPy": (sysidentpy, list(itertools.product((2, 3, 5), (2, 3)))),
}


def tuned(peer, train, lead):
    fit, settings = PEERS[peer]
    split = 3 * len(train[1]) // 4
    inner, (u, y) = cut(train, slice(split)), cut(train, slice(split - lead, None))
    allowed = [setting for setting in settings if setting[0] <= lead]
    return fit(train, *min(allowed, key=lambda s: rmse(fit(inner, *s)(u, y, lead) - y[lead:])))


def score(model, record, lead):
    """The free-run RMSE, and the share of outputs inside the 95% band."""
    u, y = cut(record, slice(lead, None))
    try:
        steps = len(y) if u is None else None
        run, low, high = model.forecast(u, past=cut(record, slice(lead)), steps=steps)
    except jaxnn.DivergenceError:
        return np.inf, 0.0
    return rmse(run - y), np.mean((low <= y) & (y <= high))


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--systems", nargs="*", default=[*PUBLIC, *GENERATED])
    arguments.add_argument("--keys", type=int, default=5)
    arguments.add_argument("--peers", nargs="*", default=list(PEERS), choices=PEERS)
    options = arguments.parse_args()
    print_setting()
    for name in options.systems:
        unit, lead = PUBLIC.get(name, (1, 50))
        if name in PUBLIC:
            train, tests = recordings(options.folder, name)
        else:
            train, test = (systems.record(*GENERATED[name], seed) for seed in (10, 11))
            tests, unit = {"test": test}, 1 / train[1].std()
            if name == "servo":
                tests["shoved"] = systems.servo(np.random.default_rng(11), len(test[1]), shove=3)
        models, seconds = [], []
        for key in range(options.keys):
            start = time.perf_counter()
            models.append(jaxnn.fit_dynamics(*train, max_lag=lead, key=key, progress=False))
            seconds.append(time.perf_counter() - start)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Peers overflow on some settings.
            peers, rows = {peer: tuned(peer, train, lead) for peer in options.peers}, []
            for label, (u, y) in tests.items():
                row = {"system": f"{name}, {label}"}
                if models:
                    errors, covered = np.transpose([score(each, (u, y), lead) for each in models])
                    row |= {
                        "jaxnn": unit * np.median(errors),
                        "by key": " ".join(f"{unit * each:.3g}" for each in errors),
                        "95% band covers": np.median(covered),
                        "cold s": seconds[0],
                    }
                rows.append(
                    row | {p: unit * rmse(run(u, y, lead) - y[lead:]) for p, run in peers.items()}
                )
        print_table(rows)


if __name__ == "__main__":
    main()
