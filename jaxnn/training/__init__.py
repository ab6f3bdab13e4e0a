"""Training. The names here are the pure loop, for use under your own `jit` or `vmap`, and the
protocol for a trainer of your own."""

from jaxnn.training.engine import Engine
from jaxnn.training.loop import Job, LoopState, advance, start
from jaxnn.training.problem import Problem
from jaxnn.training.status import Status
from jaxnn.training.trainer import Step, Trainer

__all__ = ["Engine", "Job", "LoopState", "Problem", "Status", "Step", "Trainer", "advance", "start"]
