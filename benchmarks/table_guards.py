"""What wild cells cost a table fit, how evenly its intervals cover, and its false alarms.

python -m benchmarks.table_guards FOLDER [--parts wild intervals alarms]
"""

import itertools
import warnings

import numpy as np
import pandas as pd

import jaxnn
from benchmarks import public_data
from benchmarks.harness import print_setting, print_table

ROWS = 300


def fit(x, y, classify=False):
    return (jaxnn.fit_classifier if classify else jaxnn.fit_regressor)(x, y, progress=False)


def smooth(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(ROWS + 2000, 4))
    return x, 3 + np.sin(2 * x[:, 0]) + x[:, 1] ** 2 / 2 + x[:, 2] + random.normal(0, 0.1, len(x))


def wild(folder):
    """The test error with one spoiled cell, over that of the clean table."""
    tables = {"generated": smooth(0)}
    tables |= {n: public_data.uci_regression(folder, n) for n in public_data.UCI_REGRESSIONS}
    for name, (x, y) in tables.items():
        ratios = []
        for seed in range(5):
            order = np.random.default_rng(seed).permutation(len(y))
            train, test = np.split(order, [min(ROWS, len(y) * 3 // 4)])
            code, slip = x[train], y[train]
            code[0, seed % x.shape[1]], slip[0] = 9999, 10 * slip[0]
            models = fit(x[train], y[train]), fit(code, y[train]), fit(x[train], slip)
            clean, *spoiled = (
                np.sqrt(np.mean((m.predict(x[test]) - y[test]) ** 2)) for m in models
            )
            ratios.append(np.divide(spoiled, clean))
        middle, worst = np.median(ratios, axis=0), np.max(ratios, axis=0)
        columns = ["9999, median", "target x 10, median", "9999, worst", "target x 10, worst"]
        yield {"data": name, **dict(zip(columns, [*middle, *worst], strict=True))}


def intervals(folder):
    """The coverage of 95% intervals in each fifth of the predictions, over ten tables."""
    shares, negative = [], []
    for seed in range(200, 210):
        random = np.random.default_rng(seed)
        x = random.uniform(-2, 2, (5400, 3))
        y = np.exp(x[:, 0] + x[:, 1] / 2 + random.normal(0, 0.3, len(x)))
        model, x, y = fit(x[:400], y[:400]), x[400:], y[400:]
        low, high = model.predict_interval(x)
        covered = ((low <= y) & (y <= high))[np.argsort(model.predict(x))]
        shares.append(100 * covered.reshape(5, -1).mean(axis=1))
        negative.append(100 * np.mean(low < 0))
    for name, summary in [("mean", np.mean), ("least", np.min)]:
        fifths = {f"fifth {i + 1}": each for i, each in enumerate(summary(shares, axis=0))}
        yield {"over tables": name, **fifths, "% negative": summary(negative)}


def grids(folder):
    for name in ("yacht", "energy"):
        yield public_data.uci_regression(folder, name)
    shapes = [(17, 17), (7, 7, 6), (3, 4, 5), (50, 6), (4, 4, 4, 4), (12, 12), (300,)]
    for seed, (shape, noise) in enumerate(itertools.product(shapes, [0, 0.01, 0.3])):
        points = np.array(list(itertools.product(*(np.linspace(0, 2, n) for n in shape))))
        x = np.repeat(points, ROWS // len(points), axis=0)
        y = np.sin(3 * x[:, 0]) * np.exp(x[:, -1]) + (x[:, 0] > 1)
        yield x, np.random.default_rng(seed).normal(y, noise)


def alarms(folder):
    """How often independent rows are validated a second time, and how often fitted again."""
    summaries = {"shuffled": [], "sorted by a column": [], "sorted by the target": []}
    for seed, path in enumerate(sorted((folder / "tables").iterdir())):
        table = pd.read_csv(path, sep=None, engine="python")[:ROWS]
        column = np.random.default_rng(seed).choice(table.columns.drop("target"))
        for key, found in zip([[], [column], ["target"]], summaries.values(), strict=True):
            rows = table.sort_values(key, kind="stable")
            model = fit(rows.drop(columns="target"), rows.target, "classification" in path.name)
            found.append(model.summary)
    summaries["designed grids"] = [fit(x, y).summary for x, y in grids(folder)]
    for name, found in summaries.items():
        refitted = sum("held out at random" in each for each in found)
        checked = sum("not clearly worse" in each for each in found)
        yield {
            "tables": name,
            "count": len(found),
            "checked": checked + refitted,
            "alarms": refitted,
        }


def main():
    parts = {part.__name__: part for part in (wild, intervals, alarms)}
    arguments = public_data.parser(__doc__)
    arguments.add_argument("--parts", nargs="*", default=list(parts), choices=parts)
    options = arguments.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    print_setting()
    for name in options.parts:
        print_table(list(parts[name](options.folder)))


if __name__ == "__main__":
    main()
