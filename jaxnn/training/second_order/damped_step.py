"""The step that Levenberg-Marquardt and Bayesian regularization share.

Both lower F = E + Σ αₚwₚ², where E is the sum of squared errors eᵀe, or of log losses.
"""

from dataclasses import field
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import cho_solve

from jaxnn import losses
from jaxnn.checks import positive_number
from jaxnn.numerics import Params, factorization, product
from jaxnn.training.problem import Problem
from jaxnn.training.second_order.gauss_newton import quadratic_model
from jaxnn.training.trainer import Trainer, refuse_hard_limits

MAX_PARAMETERS = 10_000
_SMALL_STEPS_TO_CONVERGE = 5


class NormalEquations(NamedTuple):
    """E, Jᵀe and JᵀJ. For a loss other than squares: E, half its gradient, half its curvature."""

    error: Array
    jte: Array
    jtj: Array


class Damping(NamedTuple):
    """μ, and how many steps in a row have gained less than the tolerance."""

    mu: Array
    small_steps: Array


def error_scale(problem: Problem) -> Any:
    """E divided by the problem's cost."""
    per_sample = {losses.mse: problem.net.out_size, losses.quadratic: 2}.get(problem.loss, 1)
    return per_sample * problem.samples


def normal_equations(problem: Problem, params: Params) -> NormalEquations:
    cost, gradient, hessian = quadratic_model(problem, params)
    scale = error_scale(problem)
    return NormalEquations(scale * cost, scale / 2 * gradient, scale / 2 * hessian)


def cholesky(matrix: Array, diagonal: Array) -> Array:
    """The lower factor of a symmetric matrix plus a diagonal; NaN unless that is positive."""
    return lax.linalg.cholesky(matrix + jnp.diag(diagonal), symmetrize_input=False)


@factorization
def _solve(matrix: Array, diagonal: Array, right: Array) -> Array:
    return cho_solve((cholesky(matrix, diagonal), True), right)


class DampedTrainer(Trainer):
    """The base of the second-order trainers.

    Attributes:
        damping: The first μ.
        tolerance: Converged after five steps in a row that each lower F by less than this share
            of it, or as soon as no step lowers it at all.
    """

    damping: float = field(default=1e-3, kw_only=True)
    tolerance: float = field(default=0.0, kw_only=True)

    full_batch: ClassVar[bool] = True

    def __post_init__(self) -> None:
        positive_number("damping", self.damping)
        positive_number("tolerance", self.tolerance, or_zero=True)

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

    def demands(self, problem: Problem, batch_size: int) -> tuple[int, int]:
        size = problem.net.parameter_count
        samples = problem.rows * problem.ticks
        return size * (4 * size + 2 * min(samples, 1024)), size**2 * (samples + 4 * size) // samples

    def first_damping(self, problem: Problem) -> Damping:
        return Damping(jnp.asarray(self.damping, problem.x.dtype), jnp.int32(0))

    def damped_step(
        self,
        problem: Problem,
        params: Params,
        equations: NormalEquations,
        alpha: Any,
        damping: Damping,
    ) -> tuple[Params, Damping, Array]:
        """Solve (JᵀJ + α + μI) d = -(Jᵀe + αw), raising μ until F falls.

        Returns:
            The new parameters and damping, and whether training has converged.
        """
        w, unravel = ravel_pytree(params)
        alpha = jnp.broadcast_to(alpha, w.shape).astype(w.dtype)
        slope = equations.jte + alpha * w
        before = equations.error + product(alpha, w**2)
        precision = jnp.finfo(w.dtype)
        resolution, least_mu = precision.eps * jnp.abs(before), precision.tiny**0.5
        solvable = jnp.isfinite(before + slope.sum() + jnp.trace(equations.jtj))

        def attempt(carry: Any) -> Any:
            tries, mu, *_ = carry
            mu = mu * jnp.exp2(tries.astype(w.dtype))
            d = -_solve(equations.jtj, alpha + mu, slope)
            error = error_scale(problem) * problem.evaluate(unravel(w + d))
            gain = before - (error + product(alpha, (w + d) ** 2))
            return tries + 1, mu, d, gain, product(d, mu * d - slope)

        def hopeless(promised: Array) -> Array:
            return (promised >= 0) & (promised <= resolution)

        def rejected(carry: tuple[Array, ...]) -> Array:
            _, mu, _, gain, promised = carry
            # A failed solve gives NaN, which is neither a gain nor a reason to give up.
            return solvable & jnp.isfinite(mu) & ~(gain > 0) & ~hopeless(promised)

        unknown = jnp.full((), jnp.nan, w.dtype)
        first = jnp.int32(0), damping.mu, jnp.zeros_like(w), unknown, unknown
        tries, mu, d, gain, promised = lax.while_loop(rejected, attempt, first)

        accepted = gain > 0
        # If μ was so large from the start that no gain could show, a smaller one may find some.
        worth = jnp.max(slope**2 / (jnp.diag(equations.jtj) + alpha + precision.tiny))
        timid = ~accepted & (tries == 1) & (worth > 100 * resolution) & (mu > least_mu)
        # The closer the gain came to the promise, the more μ falls (Nielsen 1999).
        lowered = mu * jnp.where(
            timid, 1e-3, jnp.clip(1 - (2 * gain / promised - 1) ** 3, 1 / 3, 2)
        )
        mu = jnp.where(accepted | timid, jnp.maximum(lowered, least_mu), damping.mu)
        small = jnp.where(gain < self.tolerance * jnp.abs(before), damping.small_steps + 1, 0)
        converged = ~timid & (~accepted | (small >= _SMALL_STEPS_TO_CONVERGE))
        # Where no step could be solved for, NaN makes the loop stop and keep the old weights.
        w = jnp.where(accepted, w + d, jnp.where(hopeless(promised), w, jnp.nan))
        return unravel(w), Damping(mu, small), converged
