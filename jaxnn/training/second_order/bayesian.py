"""Bayesian regularization, after MacKay (1992) and Foresee and Hagan (1997)."""

from dataclasses import field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import solve_triangular

from jaxnn import losses
from jaxnn.checks import choose, positive_number
from jaxnn.networks.protocol import Network, parameter_shapes
from jaxnn.numerics import Params, factorization, product
from jaxnn.records import STATIC
from jaxnn.training.problem import Problem
from jaxnn.training.second_order.damped_step import (
    DampedTrainer,
    Damping,
    NormalEquations,
    cholesky,
    error_scale,
    normal_equations,
)
from jaxnn.training.trainer import Step

_SQUARES = (losses.mse, losses.quadratic)
_FAINT = 1e-2  # The hyperprior counts as this share of one weight,
_SMALLEST_VARIANCE = 1e-2  # whose variance is this.


class Beliefs(NamedTuple):
    """The state: a prior strength α for each group of weights, and the data's strength β."""

    alpha: Array
    beta: Array
    damping: Damping
    steps: Array


class BayesianRegularization(DampedTrainer):
    """Levenberg-Marquardt on F = β·eᵀe + α·wᵀw, with α and β set by the evidence.

    This is MATLAB's `trainbr`, and it needs no validation data.
    With A = β·JᵀJ + α·I, each step re-estimates

        γ = P - α·tr A⁻¹,    α = γ / (2 wᵀw),    β = (n - γ) / (2 eᵀe).

    `run.details` has the "effective_parameters" γ, the "log_evidence", and the "noise_std",
    √(1/2β). Under cross-entropy there is no noise level, and β stays 1.

    Attributes:
        prior: Which weights share an α. "single": all. "layer": each array of parameters.
            "input": likewise, but with an α for each input's weights, so that useless inputs fade.
        penalty: α/β during the first `burn_in` steps.
        burn_in: Steps before the first re-estimate. An untrained network takes all the signal for
            noise, and would be regularized into a constant.
        damping: The first μ.
        tolerance: Converged after five steps in a row that each lower F by less than this share
            of it, or as soon as no step lowers it at all.
    """

    prior: str = field(default="single", metadata=STATIC)
    penalty: float = field(default=0.01, kw_only=True)
    burn_in: float = field(default=10, kw_only=True)
    tolerance: float = field(default=1e-6, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        choose("prior", self.prior, dict.fromkeys(["single", "layer", "input"]))
        positive_number("penalty", self.penalty)
        positive_number("burn_in", self.burn_in, or_zero=True)

    def check(self, problem: Problem, batch_size: int) -> None:
        super().check(problem, batch_size)
        if problem.loss not in losses.BY_NAME.values():
            raise ValueError(
                f"The evidence needs a likelihood, and the loss {problem.loss.name} has no known "
                "one. Use 'mse' or 'cross_entropy', or trainer=jaxnn.LevenbergMarquardt()."
            )

    def init(self, params: Params, problem: Problem) -> Beliefs:
        alpha = jnp.full(len(self._groups(problem.net)), self.penalty, problem.x.dtype)
        return Beliefs(alpha, jnp.ones_like(alpha[0]), self.first_damping(problem), jnp.int32(0))

    def step(self, params: Params, state: Beliefs, batch: Problem) -> Step:
        equations = normal_equations(batch, params)
        ready = state.steps >= self.burn_in
        alpha, beta = lax.cond(
            ready, lambda: self._reestimate(batch, params, equations, state), lambda: state[:2]
        )
        usable = jnp.isfinite(alpha.sum() + beta)
        alpha, beta = jnp.where(usable, alpha, state.alpha), jnp.where(usable, beta, state.beta)
        # Dividing F by β leaves the minimum where it is, and μ in the units of JᵀJ.
        decay = product(alpha / beta, self._groups(batch.net).astype(alpha.dtype))
        params, damping, converged = self.damped_step(
            batch, params, equations, decay, state.damping
        )
        changes = jnp.log(jnp.append(alpha / state.alpha, beta / state.beta))
        settled = ready & (jnp.abs(changes).max() < 0.01)
        state = Beliefs(alpha, beta, damping, state.steps + 1)
        return Step(params, state, equations.error / error_scale(batch), converged & settled)

    def report(self, params: Params, state: Beliefs, problem: Problem) -> dict[str, Array]:
        equations, w = normal_equations(problem, params), ravel_pytree(params)[0]
        # During the burn-in only α/β means anything, so β is estimated here.
        beta = self._reestimate(problem, params, equations, state)[1]
        factor = jnp.where(state.steps > self.burn_in, 1, beta / state.beta)
        state = state._replace(alpha=factor * state.alpha, beta=factor * state.beta)
        alpha = product(state.alpha, self._groups(problem.net).astype(w.dtype))
        determined, log_determinant = _posterior(
            equations.jtj, alpha, state.beta, slack=16 + len(w)
        )
        objective = state.beta * equations.error + product(alpha, w**2)
        evidence = -objective + (jnp.log(alpha).sum() - log_determinant) / 2
        details = {"effective_parameters": determined.sum(), "log_evidence": evidence}
        if problem.loss in _SQUARES:
            details["log_evidence"] += _residuals(problem) / 2 * jnp.log(state.beta / jnp.pi)
            details["noise_std"] = (2 * state.beta) ** -0.5
        return details

    def _reestimate(
        self, problem: Problem, params: Params, equations: NormalEquations, state: Beliefs
    ) -> tuple[Array, Array]:
        w = ravel_pytree(params)[0]
        groups, eps = self._groups(problem.net).astype(w.dtype), jnp.finfo(w.dtype).eps
        determined, _ = _posterior(equations.jtj, product(state.alpha, groups), state.beta)
        gamma = product(groups, determined)
        # A faint hyperprior keeps a group that has faded, or an exact fit, from dividing by zero.
        alpha = (gamma + _FAINT) / (2 * product(groups, w**2) + _FAINT * _SMALLEST_VARIANCE)
        if problem.loss not in _SQUARES:
            return alpha, state.beta
        n = _residuals(problem)
        return alpha, jnp.maximum(n - gamma.sum(), 1) / (
            2 * jnp.maximum(equations.error, n * eps**2)
        )

    def _groups(self, net: Network) -> np.ndarray:
        """(groups, parameters), marking each parameter's group."""
        leaves = [leaf.shape for leaf in jax.tree.leaves(parameter_shapes(net))]
        labels = [
            np.full(shape, index * (self.prior != "single")) for index, shape in enumerate(leaves)
        ]
        matrices = [label for label in labels if label.ndim == 2]
        if self.prior == "input" and matrices:
            matrices[0][:] = len(labels) + np.arange(matrices[0].shape[1])
        flat = np.concatenate([label.ravel() for label in labels])
        return np.unique(flat)[:, None] == flat


def _residuals(problem: Problem) -> Array:
    return problem.samples * problem.net.out_size


def _posterior(jtj: Array, alpha: Array, beta: Array, slack: int = 16) -> tuple[Array, Array]:
    """How far the data determine each parameter, 1 - α·(A⁻¹)ₚₚ, and ln|A|."""
    # Rounding can leave JᵀJ slightly indefinite. Curvature below that level counts as none.
    alpha = alpha + slack * jnp.finfo(jtj.dtype).eps * beta * jnp.diag(jtj)
    variances, log_determinant = _inverse_diagonal(beta * jtj, alpha)
    return jnp.clip(1 - alpha * variances, 0, 1), log_determinant


@factorization
def _inverse_diagonal(matrix: Array, diagonal: Array) -> tuple[Array, Array]:
    factor = cholesky(matrix, diagonal)
    inverse = solve_triangular(factor, jnp.eye(len(factor), dtype=factor.dtype), lower=True)
    return jnp.sum(inverse**2, axis=0), 2 * jnp.log(jnp.diag(factor)).sum()
