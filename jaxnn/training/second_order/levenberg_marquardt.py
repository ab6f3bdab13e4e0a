"""Levenberg-Marquardt training, after Hagan and Menhaj (1994)."""

from typing import Any

from jax import Array

from jaxnn.checks import positive_number
from jaxnn.numerics import Params
from jaxnn.training.problem import Problem
from jaxnn.training.second_order.damped_step import (
    DampedTrainer,
    Damping,
    NormalEquations,
    error_scale,
    normal_equations,
)
from jaxnn.training.trainer import Step


class LevenbergMarquardt(DampedTrainer):
    """Gauss-Newton steps, damped just enough to lower F = eᵀe + penalty·wᵀw. MATLAB's `trainlm`.

    An epoch is one accepted step on all the data.

    Attributes:
        penalty: A fixed weight decay.
        damping: The first μ.
        tolerance: Converged after five steps in a row that each lower F by less than this share
            of it, or as soon as no step lowers it at all.
    """

    penalty: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        positive_number("penalty", self.penalty, or_zero=True)

    def init(self, params: Params, problem: Problem) -> Damping:
        return self.first_damping(problem)

    def step(self, params: Params, state: Damping, batch: Problem) -> Step:
        equations = normal_equations(batch, params)
        alpha = self.decay(equations, batch)
        params, state, converged = self.damped_step(batch, params, equations, alpha, state)
        return Step(params, state, equations.error / error_scale(batch), converged)

    def decay(self, equations: NormalEquations, problem: Problem) -> Any:
        """The α of this step."""
        return self.penalty

    def report(self, params: Params, state: Damping, problem: Problem) -> dict[str, Array]:
        return {"final_damping": state.mu}
