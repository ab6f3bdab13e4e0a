"""Readers for the public data sets. docs/data.md says where each comes from."""

import argparse
from pathlib import Path

import numpy as np

UCI_REGRESSIONS = ["yacht", "energy", "concrete", "power_plant"]


def parser(description):
    """A command line whose first argument is the data folder."""
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("folder", type=Path, help="the folder of public data sets")
    return arguments


def landsat(folder):
    """(x, labels) for the published training rows, and for the test rows."""
    tables = (np.loadtxt(folder / "landsat" / name) for name in ("sat.trn", "sat.tst"))
    return [(table[:, :-1], table[:, -1].astype(int)) for table in tables]


def uci_regression(folder, name):
    table = np.loadtxt(next((folder / name).iterdir()))
    return table[:, :-1], table[:, -1]


def uci_splits(rows, count=20):
    """The (train, test) rows of Hernández-Lobato and Adams's protocol."""
    random = np.random.RandomState(1)
    orders = [random.choice(range(rows), rows, replace=False) for _ in range(count)]
    return [np.split(order, [round(0.9 * rows)]) for order in orders]


def proben1(folder, name):
    """(x, y) for Prechelt's training, validation and test rows. Classes are one-hot."""
    path = folder / "proben1" / f"{name}.dt"
    header = dict(line.split("=") for line in path.read_text().splitlines()[:7])
    inputs = int(header["bool_in"]) + int(header["real_in"])
    ends = np.cumsum([int(header["training_examples"]), int(header["validation_examples"])])
    return [(t[:, :inputs], t[:, inputs:]) for t in np.split(np.loadtxt(path, skiprows=7), ends)]
