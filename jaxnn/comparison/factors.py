"""The things that a study crosses, by name: data sets, networks, trainers and their rates."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxnn._checks import positive_number
from jaxnn.comparison.data import Dataset
from jaxnn.networks.layers import short_name
from jaxnn.networks.network import Network, check_network
from jaxnn.trainers.gradient import TrainerLike, as_trainer
from jaxnn.training.trainer import Trainer

_RATE_FACTORS = (0.1, 0.3, 1, 3, 10)


def by_name(argument: str, given: Any, name_of: Any) -> dict[Any, Any]:
    """A dict or a list by name. A single value has the name None."""
    if isinstance(given, Mapping):
        pairs = [(str(name), each) for name, each in given.items()]
    elif type(given) in (list, tuple):  # An Optax optimizer is a named tuple.
        pairs = [(name_of(each), each) for each in given]
    else:
        return {None: given}
    if not pairs or len(dict(pairs)) < len(pairs):
        raise ValueError(f"{argument} is empty or has a name twice. Pass a dict with your names.")
    return dict(pairs)


def datasets_of(x: Any, y: Any) -> dict[Any, Dataset]:
    """The data sets by name. A single one has the name None."""
    if y is not None:
        return {None: Dataset(x, y)}
    if isinstance(x, Mapping) and x:
        found = {
            str(name): Dataset(*each) if isinstance(each, tuple) and len(each) == 2 else each
            for name, each in x.items()
        }
        if all(isinstance(each, Dataset) for each in found.values()):
            return found
    raise TypeError(
        "y is missing. Pass x and y, or for several data sets one dict such as "
        "{'yacht': (x, y), 'iris': jaxnn.Dataset(x, labels, loss='cross_entropy')}."
    )


def is_recipe(net: Any) -> bool:
    """A function of the data's sizes. A model is callable too, but has a network inside."""
    return callable(net) and not isinstance(net, Network) and not hasattr(net, "net")


def rate_grids(trainers: dict[Any, Trainer], given: Any) -> dict[Any, tuple[float, ...]]:
    """For each trainer the caller's rates, or else five around its own."""
    own = {name: each.settings().get("learning_rate") for name, each in trainers.items()}
    tunable = {name: rate for name, rate in own.items() if rate is not None}
    if given is not None and not tunable:
        raise ValueError(
            "learning_rates needs a trainer with a rate to set, such as "
            "jaxnn.Optax(optax.adam, learning_rate=1e-2). Otherwise leave it out."
        )
    asked = given if isinstance(given, Mapping) else dict.fromkeys(tunable, given)
    grids: dict[Any, tuple[float, ...]] = dict.fromkeys(trainers, ())
    if unknown := [name for name in asked if name not in tunable]:
        raise ValueError(f"learning_rates names {unknown[0]!r}. Choose from: {list(tunable)}.")
    for name, rate in tunable.items():
        if (rates := asked.get(name)) is None:
            rates = [float(f"{rate * factor:.6g}") for factor in _RATE_FACTORS]
        listed = {positive_number("Each learning rate", r) for r in np.ravel(rates).tolist()}
        if not listed:
            raise ValueError("learning_rates is empty. List at least one.")
        grids[name] = tuple(sorted(listed))
    return grids


def network_name(net: Any) -> str:
    """A short name, such as "36-16-6 tansig"."""
    if is_recipe(net):
        return str(getattr(net, "__name__", "network"))
    return short_name(check_network("net", net))


def trainer_name(trainer: TrainerLike) -> str:
    """A short name, such as "adam"."""
    return as_trainer(trainer).name
