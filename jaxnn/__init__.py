"""The classic networks of the textbooks in JAX: train thousands at once, and compare them."""

import importlib
from types import ModuleType

from jaxnn import initializers, losses, tasks, training, transfer
from jaxnn.comparison import *  # noqa: F403
from jaxnn.fitting.calls import fit_classifier, fit_regressor
from jaxnn.models.classifier import Classifier
from jaxnn.models.combining import combine, neuron
from jaxnn.models.model import Model
from jaxnn.models.regressor import Regressor
from jaxnn.networks import *  # noqa: F403
from jaxnn.networks.diagrams import (
    delay,
    feedback,
    integrator,
    parallel,
    series,
    side_by_side,
    tapped_delay,
)
from jaxnn.networks.layers import Activation, Dense
from jaxnn.networks.protocol import Network
from jaxnn.networks.recipes import mlp
from jaxnn.networks.recurrent import elman, narx, recurrent_layer, time_delay
from jaxnn.networks.wiring import Gain, Select
from jaxnn.properties import *  # noqa: F403
from jaxnn.storage import load, save
from jaxnn.training.calls import train, train_many
from jaxnn.training.gradient import Optax
from jaxnn.training.perceptron import PerceptronRule
from jaxnn.identification.calls import fit_dynamics
from jaxnn.models.dynamic import DivergenceError, DynamicModel
from jaxnn.training.results import Run, Runs
from jaxnn.training.second_order.bayesian import BayesianRegularization
from jaxnn.training.second_order.levenberg_marquardt import LevenbergMarquardt

__all__ = [
    "Activation",
    "BayesianRegularization",
    "Classifier",
    "Dense",
    "Gain",
    "LevenbergMarquardt",
    "Model",
    "Network",
    "Optax",
    "PerceptronRule",
    "Regressor",
    "Run",
    "DivergenceError",
    "DynamicModel",
    "fit_dynamics",
    "Runs",
    "Select",
    "combine",
    "delay",
    "elman",
    "feedback",
    "fit_classifier",
    "fit_regressor",
    "initializers",
    "integrator",
    "load",
    "losses",
    "mlp",
    "narx",
    "neuron",
    "parallel",
    "recurrent_layer",
    "save",
    "series",
    "side_by_side",
    "tapped_delay",
    "tasks",
    "time_delay",
    "train",
    "train_many",
    "training",
    "transfer",
]


def __getattr__(name: str) -> ModuleType:
    """The modules with optional dependencies are imported when first used."""
    if name in ("matlab", "onnx", "plot", "sklearn"):
        return importlib.import_module(f"jaxnn.{name}")
    raise AttributeError(f"module 'jaxnn' has no attribute {name!r}")
