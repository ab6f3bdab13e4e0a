"""Whether a table fit tells the truth about messy, grouped and drifting data.

python -m benchmarks.real_tables FOLDER [--sets pollution batches] [--splits 5]
"""

import re
import sys
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import jaxnn
from benchmarks import public_data
from benchmarks.harness import print_setting, print_table


def at_random(x, y, seed):
    """Three quarters train. A test row's gap must be of a kind that training has."""
    test = np.random.default_rng(seed).permutation(len(x)) < len(x) // 4
    gaps = (x == "?").to_numpy()
    test &= ~gaps[:, ~gaps[~test].any(axis=0)].any(axis=1)
    return x[~test], y[~test], x[test], y[test]


def in_order(x, y, rows):
    return x[:rows], y[:rows], x[rows:], y[rows:]


def auto_imports(folder, seed):
    table = pd.read_csv(folder / "messy" / "auto_imports.csv", header=None)
    return at_random(table.iloc[:, :-1], table.iloc[:, -1], seed)


def horse_colic(folder, seed):
    table = pd.read_csv(folder / "messy" / "horse-colic.csv", header=None)
    return at_random(table.iloc[:, :23], table[23].astype(str), seed)


def pollution(folder, seed, drop=()):
    """3,000 hours train, and the next 1,000 test."""
    table = pd.read_csv(folder / "messy" / "pollution.csv").drop(columns=list(drop))
    table = table[seed * 400 % 2400 :][:4000]
    return in_order(table.drop(columns="pm2.5"), table["pm2.5"], 3000)


def batches(folder, seed, shuffled=False):
    """Ten rows for each batch, which has two settings and an effect of its own."""
    random, batch = np.random.default_rng(seed), np.repeat(np.arange(200), 10)
    x = pd.DataFrame(np.c_[random.normal(size=(200, 2))[batch], random.normal(size=2000)])
    y = np.sin(x[0]) + x[1] * x[2] / 2 + random.normal(0, 0.7, 200)[batch]
    order = np.r_[random.permutation(500) if shuffled else range(500), 500:2000]
    return in_order(x.iloc[order], (y + random.normal(0, 0.1, 2000)).iloc[order], 500)


def drift(folder, seed, counter=True, dated=True):
    """An hourly log whose level is a random walk."""
    random = np.random.default_rng(seed)
    index = pd.date_range("2025", periods=800, freq="h") if dated else None
    x = pd.DataFrame(random.uniform(-2, 2, (800, 2)), index, ["a", "b"])
    y = np.sin(x.a) + x.b + random.normal(0, 0.05, 800).cumsum() + random.normal(0, 0.1, 800)
    return in_order(x.assign(row=np.arange(800)) if counter else x, y, 600)


SETS = {
    "auto_imports": auto_imports,
    "horse_colic": horse_colic,
    "pollution": pollution,
    "pollution_without_counter": lambda *given: pollution(*given, drop=["No"]),
    "batches": batches,
    "batches_shuffled": lambda *given: batches(*given, shuffled=True),
    "drift": drift,
    "drift_without_dates": lambda *given: drift(*given, dated=False),
    "drift_without_counter": lambda *given: drift(*given, counter=False),
}


def peers(x, y, test_x):
    """Ridge and boosting, on a table that is cleaned for them."""
    both = pd.concat([x, test_x]).replace("?", np.nan).rename(columns=str)
    numbers = both.apply(pd.to_numeric, errors="coerce").dropna(axis=1, how="all")
    both[numbers.columns] = numbers
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    known = y.notna().to_numpy()
    for name, peer in [
        ("ridge", RidgeCV(np.logspace(-2, 4))),
        ("boosting", HistGradientBoostingRegressor()),
    ]:
        fitted = make_pipeline(encoder, peer).fit(both[: len(x)][known], y[known].astype(float))
        yield name, fitted.predict(both[len(x) :])


def one_split(x, y, test_x, test_y):
    test_x, test_y = test_x[test_y.notna()], test_y.dropna().to_numpy()
    classify, start = isinstance(test_y[0], str), time.perf_counter()
    model = (jaxnn.fit_classifier if classify else jaxnn.fit_regressor)(x, y, progress=False)
    row = {"s a fit": time.perf_counter() - start}
    printed = float(re.search(r"(?:RMSE|accuracy) ([-+.e\d]*\d)", model.summary)[1])
    if classify:
        row |= {"printed": 100 - printed, "test": 100 * np.mean(model.predict(test_x) != test_y)}
        row |= {
            name: 100 * np.mean((a > 1.5) != (test_y == "2")) for name, a in peers(x, y, test_x)
        }
    else:
        low, high = model.predict_interval(test_x)
        answers = {"test": model.predict(test_x), **dict(peers(x, y, test_x))}
        row |= {"printed": printed, "95% covers": 100 * np.mean((low <= test_y) & (test_y <= high))}
        row |= {name: np.sqrt(np.mean((a - test_y) ** 2)) for name, a in answers.items()}
    return row | {"test/printed": row["test"] / row["printed"]}, model


def main():
    arguments = public_data.parser(__doc__)
    arguments.add_argument("--sets", nargs="*", default=list(SETS), choices=SETS)
    arguments.add_argument("--splits", type=int, default=5)
    options = arguments.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    print_setting("scikit-learn")
    rows = []
    for name in options.sets:
        splits = (SETS[name](options.folder, seed) for seed in range(options.splits))
        found, models = zip(*(one_split(*split) for split in splits), strict=True)
        print(models[-1], pd.DataFrame(found).round(2), sep="\n", file=sys.stderr)
        rows.append({"data": name, **pd.DataFrame(found).median()})
    print_table(rows)


if __name__ == "__main__":
    main()
