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


def recordings(folder, name):
    """The training (u, y), and the test records by name. u is None for a lone series."""
    import pandas as pd
    from scipy.io import loadmat

    if name == "cascaded_tanks":
        table = pd.read_csv(folder / name / "dataBenchmark.csv")
        return (table.uEst.values, table.yEst.values), {
            "test": (table.uVal.values, table.yVal.values)
        }
    if name == "silverbox":
        table = pd.read_csv(folder / name / "SNLS80mV.csv.gz")[["V1", "V2"]].to_numpy()
        train, test = np.split(table[40650:127400], [int(0.75 * (127400 - 40650))])
        return tuple(train.T), {"test": tuple(test.T), "arrow": tuple(table[100:40575].T)}
    if name == "emps":
        files = (loadmat(folder / name / f"DATA_EMPS{end}.mat") for end in ("", "_PULSES"))
        train, test = ((file["vir"].ravel(), file["qm"].ravel()) for file in files)
        return train, {"test": test}
    if name == "gas_furnace":
        train, test = np.split(pd.read_csv(folder / name / "gas-furnace.csv").to_numpy(), [200])
        return tuple(train.T), {"test": tuple(test.T)}
    series = np.load(folder / name / "santafe_laser.npy").ravel().astype(float)
    return (None, series[:1000]), {"test": (None, series[950:1100])}
