"""Bayesian regularization: Hagan et al., *Neural Network Design*, chapter 13.

It lowers F = β·eᵀe + α·wᵀw, and sets α and β by the evidence (MacKay 1992). The book's Hessian of
F is H = 2A, with A = β·JᵀJ + α·I. There are P parameters and N errors.
"""

from dataclasses import field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jaxnn._checks import choose, positive_setting
from jaxnn._engine.gauss_newton import normal_equations
from jaxnn._engine.kernels import inverse_diagonal, product
from jaxnn._numerics import Params
from jaxnn._struct import STATIC
from jaxnn.networks.network import Network, parameter_shapes
from jaxnn.trainers._normal_equations import NormalEquations
from jaxnn.trainers.levenberg_marquardt import DampedTrainer, Damping
from jaxnn.training.problem import Problem
from jaxnn.training.trainer import Step

# A faint hyperprior keeps a group that has faded from dividing by zero.
_FAINT = 1e-2  # It counts as this share of one weight,
_SMALLEST_VARIANCE = 1e-2  # whose variance is this.
_SETTLED = 0.01  # The relative change of α and β below which they have settled.


def effective_parameters(jtj: Array, alpha: Array, beta: Array) -> Array:
    """γ = P - α·tr A⁻¹, as a term for each of the P parameters. Hagan et al., chapter 13.

    A term is near 1 where the data determine the parameter, and near 0 where the prior does.
    """
    variances, _ = inverse_diagonal(beta * jtj + jnp.diag(alpha))
    return 1 - alpha * variances


def prior_strength(gamma: Array, wtw: Array) -> Array:
    """α = γ / (2 wᵀw). Hagan et al., chapter 13."""
    return gamma / (2 * wtw)


def data_strength(errors: Array, gamma: Array, ete: Array) -> Array:
    """β = (N - γ) / (2 eᵀe), for N errors. Hagan et al., chapter 13."""
    return (errors - gamma) / (2 * ete)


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

        γ = P - α·tr A⁻¹,    α = γ / (2 wᵀw),    β = (N - γ) / (2 eᵀe).

    `run.details` has the "effective_parameters" γ, the "log_evidence", and the "noise_std",
    √(1/2β). Under a loss other than squares there is no noise level, and β stays 1.

    Attributes:
        prior: Which weights share an α. "single": all. "layer": each array of parameters.
            "input": likewise, but with an α for each input's weights, so that useless inputs fade.
        penalty: α/β during the first `burn_in` steps.
        burn_in: Steps before the first re-estimate. An untrained network takes all the signal for
            noise, and would be regularized into a constant.
        damping: The first μ.
        tolerance: As for `LevenbergMarquardt`. To converge, every α and β must also have settled.

    References:
        Hagan, Demuth, Beale and De Jesús, *Neural Network Design*, 2nd edition, chapter 13.

    Examples:
        >>> net, (x, y) = jaxnn.mlp([1, 8, 1]), jaxnn.tasks.sine(200, noise=0.1)
        >>> run = jaxnn.train(net, net.init(0), x, y, trainer=jaxnn.BayesianRegularization())
        >>> round(run.details["noise_std"], 1)
        0.1
    """

    prior: str = field(default="single", metadata=STATIC)
    penalty: float = field(default=0.01, kw_only=True)
    burn_in: float = field(default=10, kw_only=True)
    tolerance: float = field(default=1e-6, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        choose("prior", self.prior, dict.fromkeys(["single", "layer", "input"]))
        positive_setting("penalty", self.penalty)
        positive_setting("burn_in", self.burn_in, or_zero=True)

    def check(self, problem: Problem, batch_size: int) -> None:
        super().check(problem, batch_size)
        if not (problem.loss.likelihood or problem.loss.to_squares):
            raise ValueError(
                f"The evidence needs a likelihood. If {problem.loss.name} is a negative "
                "log-likelihood, pass it as jaxnn.losses.Loss(name, function, likelihood=True). "
                "Otherwise use trainer=jaxnn.LevenbergMarquardt()."
            )

    def init(self, params: Params, problem: Problem) -> Beliefs:
        alpha = jnp.full(len(self._groups(problem.net)), self.penalty, problem.dtype)
        return Beliefs(alpha, jnp.ones_like(alpha[0]), self._first_damping(problem), jnp.int32(0))

    def step(self, params: Params, state: Beliefs, batch: Problem) -> Step:
        equations, old = normal_equations(batch, params), (state.alpha, state.beta)
        ready = state.steps >= self.burn_in
        alpha, beta = lax.cond(
            ready, lambda: self._reestimate(batch, params, equations, state), lambda: old
        )
        # Dividing F by β leaves the minimum where it is, and μ in the units of JᵀJ.
        decay = self._for_each_weight(alpha / beta, batch.net)
        step = self._descend(batch, params, equations, decay, state.damping)
        changes = jnp.log(jnp.append(alpha, beta) / jnp.append(*old))
        settled = ready & (jnp.abs(changes).max() < _SETTLED)
        state = Beliefs(alpha, beta, step.state, state.steps + 1)
        return step._replace(state=state, converged=step.converged & settled)

    def report(self, params: Params, state: Beliefs, problem: Problem) -> dict[str, Array]:
        equations, w = normal_equations(problem, params), ravel_pytree(params)[0]
        alpha, beta = self._for_each_weight(state.alpha, problem.net), state.beta
        firm = _above_rounding(alpha, beta, equations.jtj, 16 + len(w))
        gamma = jnp.clip(effective_parameters(equations.jtj, firm, beta), 0, 1).sum()
        _, log_determinant = inverse_diagonal(beta * equations.jtj + jnp.diag(firm))
        if problem.loss.to_squares:
            # During the burn-in only α/β means anything, so their common factor is estimated here.
            estimate = _guarded_beta(problem, gamma, equations.ete)
            factor = jnp.where(state.steps > self.burn_in, 1, estimate / beta)
            alpha, beta = factor * alpha, factor * beta
            log_determinant += len(w) * jnp.log(factor)
        objective = beta * equations.ete + product(alpha, w**2)
        evidence = -objective + (jnp.log(alpha).sum() - log_determinant) / 2
        details = {"effective_parameters": gamma, "log_evidence": evidence}
        if problem.loss.to_squares:
            details["log_evidence"] += problem.targets / 2 * jnp.log(beta / jnp.pi)
            details["noise_std"] = (2 * beta) ** -0.5
        return details

    def _reestimate(
        self, problem: Problem, params: Params, equations: NormalEquations, old: Beliefs
    ) -> tuple[Array, Array]:
        """The three equations, for each group of weights. A failed solve keeps the old values."""
        w = ravel_pytree(params)[0]
        groups = self._groups(problem.net).astype(w.dtype)
        alpha = _above_rounding(product(old.alpha, groups), old.beta, equations.jtj)
        gamma = product(
            groups, jnp.clip(effective_parameters(equations.jtj, alpha, old.beta), 0, 1)
        )
        wtw = product(groups, w**2)
        alpha = prior_strength(gamma + _FAINT, wtw + _FAINT * _SMALLEST_VARIANCE / 2)
        squares = problem.loss.to_squares
        beta = _guarded_beta(problem, gamma.sum(), equations.ete) if squares else old.beta
        solved = jnp.isfinite(alpha.sum() + beta)
        return jnp.where(solved, alpha, old.alpha), jnp.where(solved, beta, old.beta)

    def _for_each_weight(self, by_group: Array, net: Network) -> Array:
        return product(by_group, self._groups(net).astype(by_group.dtype))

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


def _guarded_beta(problem: Problem, gamma: Array, ete: Array) -> Array:
    """β, also for more parameters than errors, and for an exact fit."""
    n, eps = problem.targets, jnp.finfo(ete.dtype).eps
    return data_strength(n, jnp.minimum(gamma, n - 1), jnp.maximum(ete, n * eps**2))


def _above_rounding(alpha: Array, beta: Array, jtj: Array, roundings: int = 16) -> Array:
    """Rounding can leave JᵀJ slightly indefinite. Curvature below that level counts as none."""
    return alpha + roundings * jnp.finfo(jtj.dtype).eps * beta * jnp.diag(jtj)
