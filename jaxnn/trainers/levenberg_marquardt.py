"""Levenberg-Marquardt training: Hagan et al., *Neural Network Design*, chapter 12.

It lowers F = eᵀe + Σ αₚwₚ², where e holds every error and w every weight and bias.
"""

from dataclasses import field
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jaxnn._checks import positive_setting
from jaxnn._engine.gauss_newton import normal_equations
from jaxnn._engine.kernels import product, solve
from jaxnn._numerics import Params
from jaxnn.trainers._normal_equations import NormalEquations, sum_over_mean
from jaxnn.training.problem import Problem
from jaxnn.training.trainer import Step, Trainer, refuse_hard_limits

MAX_PARAMETERS = 10_000
_SMALL_STEPS_TO_CONVERGE = 5


def damped_step(jtj: Array, jte: Array, mu: Array) -> Array:
    """Δw = -(JᵀJ + μI)⁻¹ Jᵀe. Hagan et al., chapter 12.

    A small μ gives the Gauss-Newton step, and a large one a short step down the gradient. There is
    a μ for each weight, so that a penalty can add to it.
    """
    return -solve(jtj + jnp.diag(mu), jte)


def damping_after_success(mu: Array, rho: Array) -> Array:
    """μ ← μ·max(1/3, 1 - (2ρ - 1)³), where ρ is the fall of F over the fall that was predicted.

    Hagan et al., chapter 12, divide μ by a constant. This rule, from Hans Bruun Nielsen's
    *Damping Parameter in Marquardt's Method* (1999), keeps μ where the prediction was poor.
    """
    return mu * jnp.maximum(1 / 3, 1 - (2 * rho - 1) ** 3)


def damping_after_failure(mu: Array, failures: Array) -> Array:
    """μ ← μ·2ᵏ after the k-th failure in a row. Hagan et al., chapter 12, use a constant."""
    return mu * jnp.exp2(failures.astype(mu.dtype))


class Damping(NamedTuple):
    """μ, and how many steps in a row have gained less than the tolerance."""

    mu: Array
    small_steps: Array


class _Try(NamedTuple):
    """The `number`-th step tried from one point, with the fall of F, real and predicted."""

    number: Array
    mu: Array
    step: Array
    fall: Array
    predicted: Array


class DampedTrainer(Trainer):
    """What Levenberg-Marquardt and Bayesian regularization share: all but the choice of α."""

    damping: float = field(default=1e-3, kw_only=True)
    tolerance: float = field(default=0.0, kw_only=True)

    full_batch: ClassVar[bool] = True

    def __post_init__(self) -> None:
        positive_setting("damping", self.damping)
        positive_setting("tolerance", self.tolerance, or_zero=True)

    def check(self, problem: Problem, batch_size: int) -> None:
        name, size = type(self).__name__, problem.net.parameter_count
        refuse_hard_limits(problem.net)
        instead = "trainer=jaxnn.Optax(optax.adam, learning_rate=1e-3)"
        if size > MAX_PARAMETERS:
            raise ValueError(
                f"{name} would factor a {size:,} x {size:,} matrix ({8 * size**2 / 1e9:.1f} GB) "
                f"at every step, and its limit is {MAX_PARAMETERS:,} parameters. Use {instead}."
            )
        if batch_size < problem.rows or problem.truncate is not None:
            raise ValueError(
                f"{name} uses all the data at every step, in bounded memory. Leave out "
                f"batch_size and truncate, or use {instead}."
            )

    def _first_damping(self, problem: Problem) -> Damping:
        return Damping(jnp.asarray(self.damping, problem.dtype), jnp.int32(0))

    def _descend(
        self,
        problem: Problem,
        params: Params,
        equations: NormalEquations,
        alpha: ArrayLike,
        damping: Damping,
    ) -> Step:
        """Try steps, with more damping each time, until F falls."""
        w, unravel = ravel_pytree(params)
        alpha = jnp.broadcast_to(alpha, w.shape).astype(w.dtype)
        scale, precision = sum_over_mean(problem), jnp.finfo(w.dtype)

        def objective(ete: Array, w: Array) -> Array:
            return ete + product(alpha, w**2)

        # The penalty adds αw to Jᵀe, and α to the diagonal of JᵀJ.
        jte, diagonal = equations.jte + alpha * w, jnp.diag(equations.jtj) + alpha
        before = objective(equations.ete, w)
        solvable = jnp.isfinite(before + jnp.sum(jte + diagonal))
        resolution, least_mu = precision.eps * jnp.abs(before), precision.tiny**0.5

        def try_again(last: _Try) -> _Try:
            mu = damping_after_failure(last.mu, last.number)
            step = damped_step(equations.jtj, jte, alpha + mu)
            after = objective(scale * problem.evaluate(unravel(w + step)), w + step)
            return _Try(last.number + 1, mu, step, before - after, product(step, mu * step - jte))

        def too_short(last: _Try) -> Array:
            return (last.predicted >= 0) & (last.predicted <= resolution)

        def failed(last: _Try) -> Array:
            # A failed solve gives NaN, which is neither a fall nor a reason to give up.
            return solvable & jnp.isfinite(last.mu) & ~(last.fall > 0) & ~too_short(last)

        unknown = jnp.full((), jnp.nan, w.dtype)
        first = _Try(jnp.int32(0), damping.mu, jnp.zeros_like(w), unknown, unknown)
        last = lax.while_loop(failed, try_again, first)
        accepted = last.fall > 0

        # If μ was so large from the start that no fall could show, a smaller one may find some.
        within_reach = jnp.max(jte**2 / (diagonal + precision.tiny))
        overdamped = ~accepted & (last.number == 1) & (within_reach > 100 * resolution)
        overdamped &= last.mu > least_mu
        mu = jnp.where(overdamped, last.mu / 1000, damping.mu)
        mu = jnp.where(accepted, damping_after_success(last.mu, last.fall / last.predicted), mu)

        is_small = last.fall < self.tolerance * jnp.abs(before)
        damping = Damping(
            jnp.maximum(mu, least_mu), jnp.where(is_small, damping.small_steps + 1, 0)
        )
        converged = ~overdamped & (~accepted | (damping.small_steps >= _SMALL_STEPS_TO_CONVERGE))
        # Where no step could be solved for, NaN makes the loop stop and keep the old weights.
        w = jnp.where(accepted, w + last.step, jnp.where(too_short(last), w, jnp.nan))
        return Step(unravel(w), damping, equations.ete / scale, converged)


class LevenbergMarquardt(DampedTrainer):
    """Gauss-Newton steps, damped just enough to lower F = eᵀe + α·wᵀw. MATLAB's `trainlm`.

        Δw = -(JᵀJ + αI + μI)⁻¹ (Jᵀe + αw)

    An epoch is one accepted step on all the data.

    Attributes:
        penalty: A fixed weight decay α.
        damping: The first μ.
        tolerance: Converged after five steps in a row that each lower F by less than this share
            of it, or as soon as no step lowers it at all.

    References:
        Hagan, Demuth, Beale and De Jesús, *Neural Network Design*, 2nd edition, chapter 12.

    Examples:
        >>> net, (x, y) = jaxnn.mlp([1, 5, 1]), jaxnn.tasks.sine()
        >>> run = jaxnn.train(net, net.init(0), x, y, trainer=jaxnn.LevenbergMarquardt())
        >>> run.loss < 1e-4
        True
    """

    penalty: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        positive_setting("penalty", self.penalty, or_zero=True)

    def init(self, params: Params, problem: Problem) -> Damping:
        return self._first_damping(problem)

    def step(self, params: Params, state: Damping, batch: Problem) -> Step:
        equations = normal_equations(batch, params)
        return self._descend(batch, params, equations, self.decay(equations, batch), state)

    def decay(self, equations: NormalEquations, problem: Problem) -> ArrayLike:
        """The α of this step."""
        return self.penalty

    def report(self, params: Params, state: Damping, problem: Problem) -> dict[str, Array]:
        return {"final_damping": state.mu}
