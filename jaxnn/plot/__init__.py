"""Pictures, drawn with matplotlib. Each function takes an optional `ax` and returns the axes."""

from jaxnn.plot.boundaries import decision_boundary
from jaxnn.plot.curves import learning_curves, time_response, transfer_functions
from jaxnn.plot.fits import (
    confusion_matrix,
    free_run,
    predicted_against_actual,
    residual_correlations,
    residuals,
)
from jaxnn.plot.initializers import pass_map, signal_by_layer
from jaxnn.plot.neurons import network
from jaxnn.plot.study import (
    paired_differences,
    scale_by_rate,
    score_by_scale,
    scores,
    share_converged,
)
from jaxnn.plot.weights import hinton

__all__ = [
    "confusion_matrix",
    "decision_boundary",
    "free_run",
    "hinton",
    "learning_curves",
    "network",
    "paired_differences",
    "pass_map",
    "predicted_against_actual",
    "residual_correlations",
    "residuals",
    "scale_by_rate",
    "score_by_scale",
    "scores",
    "share_converged",
    "signal_by_layer",
    "time_response",
    "transfer_functions",
]
