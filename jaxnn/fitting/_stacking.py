"""Weigh the candidates by their outputs on held-out rows (Wolpert 1992; Breiman 1996)."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult


def regression_weights(outputs: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Shares, adding up to 1, whose mix of `outputs` (candidates, rows, out) errs least."""
    from scipy.optimize import nnls

    errors = ((outputs - targets) * np.sqrt(weight)[:, None]).reshape(len(outputs), -1).T
    # The best mix of errors is, up to its scale, the answer to this least-squares problem.
    errors = np.vstack([errors / max(np.abs(errors).max(), 1e-300), np.ones(len(outputs))])
    shares, _ = nnls(errors, np.eye(1, len(errors), len(errors) - 1)[0])
    return shares / shares.sum()


def logit_weights(logits: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Positive weights whose sum of `logits` has the least cross-entropy.

    Their total is an inverse temperature, so this also calibrates the probabilities.
    """
    return _least_cross_entropy(logits, targets, weight).x


def calibrated_loss(logits: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> float:
    """The cross-entropy of one candidate's `logits` at their best temperature."""
    return float(_least_cross_entropy(logits[None], targets, weight).fun)


def _least_cross_entropy(
    logits: np.ndarray, targets: np.ndarray, weight: np.ndarray
) -> "OptimizeResult":
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    # Laplace's rule of succession: n right answers in a row do not justify certainty.
    rows, classes = targets.shape
    targets, share = (rows * targets + 1) / (rows + classes), weight[:, None] / weight.sum()

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(np.tensordot(weights, logits, 1), axis=1)
        return -np.sum(share * targets * logs), np.tensordot(
            logits, share * (np.exp(logs) - targets)
        )

    start = np.full(len(logits), 1 / len(logits))
    return minimize(cost, start, jac=True, bounds=[(1e-6, None)] * len(start))
