"""The classic networks of the textbooks in JAX: train thousands at once, and compare them."""

import importlib
from types import ModuleType

from jaxnn import initializers, losses, properties, tasks, training, transfer
from jaxnn._engine import forward as _  # noqa: F401  Registers the fast routes.
from jaxnn._struct import STATIC
from jaxnn._version import __version__ as __version__
from jaxnn.comparison.compare import compare_initializers, load_study, sweep_scale
from jaxnn.comparison.dataset import Dataset
from jaxnn.comparison.report import Report
from jaxnn.fitting.table_fits import fit_classifier, fit_regressor
from jaxnn.identification.fit import fit_dynamics
from jaxnn.losses import Loss
from jaxnn.models.base import BaseModel
from jaxnn.models.combining import combine, neuron
from jaxnn.models.dynamic import DynamicModel
from jaxnn.models.model import Classifier, Model, Regressor
from jaxnn.models.stepper import DivergenceError, Stepper
from jaxnn.networks.combinators import Branch, Chain, Feedback
from jaxnn.networks.diagrams import (
    delay,
    feedback,
    integrator,
    parallel,
    series,
    side_by_side,
    tapped_delay,
)
from jaxnn.networks.dynamics import Integrator, TappedDelay
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.graph import Graph
from jaxnn.networks.layers import Activation, Dense
from jaxnn.networks.network import Block, Network
from jaxnn.networks.radial import Radial
from jaxnn.networks.recipes import mlp, perceptron, rbf
from jaxnn.networks.recurrent import elman, narx, recurrent_layer, time_delay
from jaxnn.networks.repair import Repair
from jaxnn.networks.wiring import Gain, Rescale, Select
from jaxnn.properties.diagnosis import diagnose
from jaxnn.properties.search import check_initializer, check_initializers
from jaxnn.storage.files import load, save
from jaxnn.trainers.bayesian import BayesianRegularization
from jaxnn.trainers.gradient import Optax
from jaxnn.trainers.levenberg_marquardt import LevenbergMarquardt
from jaxnn.trainers.perceptron import PerceptronRule
from jaxnn.training.engine import force_xla
from jaxnn.training.results import Run, Runs
from jaxnn.training.train import train, train_many
from jaxnn.training.trainer import Trainer
from jaxnn.transfer import Transfer

__all__ = [
    "STATIC",
    "Activation",
    "BaseModel",
    "BayesianRegularization",
    "Block",
    "Branch",
    "Chain",
    "Classifier",
    "Dataset",
    "Dense",
    "DivergenceError",
    "DynamicModel",
    "Ensemble",
    "Feedback",
    "Gain",
    "Graph",
    "Integrator",
    "LevenbergMarquardt",
    "Loss",
    "Model",
    "Network",
    "Optax",
    "PerceptronRule",
    "Radial",
    "Regressor",
    "Repair",
    "Report",
    "Rescale",
    "Run",
    "Runs",
    "Select",
    "Stepper",
    "TappedDelay",
    "Trainer",
    "Transfer",
    "check_initializer",
    "check_initializers",
    "combine",
    "compare_initializers",
    "delay",
    "diagnose",
    "elman",
    "feedback",
    "fit_classifier",
    "fit_dynamics",
    "fit_regressor",
    "force_xla",
    "initializers",
    "integrator",
    "load",
    "load_study",
    "losses",
    "mlp",
    "narx",
    "neuron",
    "parallel",
    "perceptron",
    "properties",
    "rbf",
    "recurrent_layer",
    "save",
    "series",
    "side_by_side",
    "sweep_scale",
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
