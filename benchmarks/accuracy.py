"""`fit_regressor` and `fit_classifier` with their defaults, beside scikit-learn, on test rows.

python -m benchmarks.accuracy FOLDER [--sets yacht landsat]
"""

import functools
import sys
import time
import warnings

import numpy as np
import pandas as pd
from scipy.io import loadmat
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxnn
from benchmarks import public_data
from benchmarks.harness import print_setting, print_table


def uci(name, folder):
    x, y = public_data.uci_regression(folder, name)
    return [(x[a], y[a], x[b], y[b]) for a, b in public_data.uci_splits(len(y))]


def landsat(folder):
    train, test = public_data.landsat(folder)
    return [(*train, *test)]


def proben1(name, folder):
    train, validation, test = public_data.proben1(folder, name)
    x, y = map(np.concatenate, zip(train, validation, strict=True))
    return [(x, y, *test) if name == "building2" else (x, y.argmax(1), test[0], test[1].argmax(1))]


def chemical(folder):
    file = loadmat(folder / "matlab" / "fitnet_chemical_with_xy.mat", simplify_cells=True)
    x, y, test = file["x"].T, file["t"], file["tr"]["testInd"].astype(int) - 1
    return [(np.delete(x, test, 0), np.delete(y, test), x[test], y[test])]


def five_folds(x, y):
    return [(x[a], y[a], x[b], y[b]) for a, b in KFold(5, shuffle=True, random_state=0).split(x)]


def penguins(folder):
    table = pd.read_csv(folder / "penguins" / "penguins.csv").dropna()
    return five_folds(
        pd.get_dummies(table.drop(columns="species")).to_numpy(float), table.species.to_numpy(str)
    )


def auto_mpg(folder):
    path = folder / "auto_mpg" / "auto-mpg.data"
    table = pd.read_csv(path, sep=r"\s+", header=None, na_values="?").dropna().drop(columns=8)
    return five_folds(table.drop(columns=0).to_numpy(), table[0].to_numpy())


def generated(make, rows, folder, count=5):
    tables = (make(rows + 2000, random_state=seed) for seed in range(100, 100 + count))
    return [(x[:rows], y[:rows], x[rows:], y[rows:]) for x, y in tables]


METRICS = {
    "RMSE": lambda a, t: np.sqrt(np.mean((a - t) ** 2)),
    "MSE": lambda a, t: np.mean((a - t) ** 2),
    "100 MSE": lambda a, t: 100 * np.mean((a - t) ** 2),
    "error %": lambda a, t: 100 * np.mean(a != t),
}
partial = functools.partial
SETS = {
    **{name: (partial(uci, name), "RMSE") for name in public_data.UCI_REGRESSIONS},
    "chemical": (chemical, "MSE"),
    "building2": (partial(proben1, "building2"), "100 MSE"),
    "auto_mpg": (auto_mpg, "RMSE"),
    "noisy": (partial(generated, partial(datasets.make_friedman1, noise=5), 300), "RMSE"),
    "few_rows": (
        partial(generated, partial(datasets.make_friedman1, noise=1), 100, count=40),
        "RMSE",
    ),
    "wide": (
        partial(generated, partial(datasets.make_regression, n_features=200, noise=30), 100),
        "RMSE",
    ),
    "landsat": (landsat, "error %"),
    **{n: (partial(proben1, n), "error %") for n in ("cancer1", "diabetes1", "glass1", "thyroid1")},
    "penguins": (penguins, "error %"),
}


def peers(classify, outputs):
    def network(solver):
        kind = MLPClassifier if classify else MLPRegressor
        scaled = make_pipeline(StandardScaler(), kind(solver=solver, max_iter=1000, random_state=0))
        return (
            scaled if classify else TransformedTargetRegressor(scaled, transformer=StandardScaler())
        )

    trees = (HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor)(
        random_state=0
    )
    return {
        "MLP, Adam": network("adam"),
        "MLP, L-BFGS": network("lbfgs"),
        "boosting": trees if outputs == 1 else MultiOutputRegressor(trees),
    }


def one_split(x, y, test_x, test_y, metric, chosen):
    classify, start = metric == "error %", time.perf_counter()
    model = (jaxnn.fit_classifier if classify else jaxnn.fit_regressor)(x, y, progress=False)
    row = {"s a fit": time.perf_counter() - start}
    row["jaxnn"] = METRICS[metric](model.predict(test_x), test_y)
    for name, peer in peers(classify, y[0].size).items():
        if chosen is None or name in chosen:
            row[name] = METRICS[metric](peer.fit(x, y).predict(test_x), test_y)
    if classify:
        return row | {
            "expected error %": 100 - 100 * model.predict_proba(test_x).max(axis=1).mean()
        }
    low, high = model.predict_interval(test_x)
    return row | {"95% covers": 100 * np.mean((low <= test_y) & (test_y <= high))}


def main():
    arguments = public_data.parser(__doc__)
    arguments.add_argument("--sets", nargs="*", default=list(SETS), choices=SETS)
    arguments.add_argument("--peers", nargs="*", choices=peers(False, 1))
    options = arguments.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    print_setting("scikit-learn")
    rows = []
    for name in options.sets:
        read, metric = SETS[name]
        splits = pd.DataFrame(
            [one_split(*split, metric, options.peers) for split in read(options.folder)]
        )
        rows.append({"data": name, "metric": metric, **splits.mean()})
        if "95% covers" in splits:
            rows[-1]["covers, sd"] = splits["95% covers"].std()
        print(rows[-1], file=sys.stderr)
    print_table(rows)


if __name__ == "__main__":
    main()
