"""The scores of a run. Lower is always better."""

from typing import Any, NamedTuple

import numpy as np

from jaxnn.comparison.setting import Fold, Setting

EPOCHS = "epochs_to_goal"


class Metric(NamedTuple):
    """A kind of score. It is printed times `factor`, and its differences have their own unit."""

    label: str
    factor: float = 1.0
    unit: str = ""
    difference_unit: str = ""
    lowest: float = -np.inf


METRICS = {
    "error_rate": Metric("error rate", 100.0, "%", "points", lowest=0),
    "rmse": Metric("RMSE", lowest=0),
    "nrmse": Metric("normalized RMSE", lowest=0),
    "test_loss": Metric("loss"),
    EPOCHS: Metric("epochs to goal", difference_unit="epochs", lowest=0),
}


def own_name(function: Any) -> str:
    """The column for the caller's own metric."""
    name = getattr(function, "__name__", "")
    return f"own_{name if name.isidentifier() else 'metric'}"


def metric_names(setting: Setting) -> list[str]:
    """The scores that this setting's runs get, with the default one first."""
    if setting.data.classifying:
        names = ["error_rate"]
    else:
        names = ["rmse", "nrmse"] if setting.net.out_size == 1 else ["nrmse", "rmse"]
    own = [] if setting.own_metric is None else [own_name(setting.own_metric)]
    speed = [] if setting.stopping["goal"] is None else [EPOCHS]
    return [*own, *speed, *names, "test_loss"]


def score_outputs(setting: Setting, fold: Fold, outputs: np.ndarray) -> dict[str, np.ndarray]:
    """The test scores of outputs shaped (members, samples, out), in the network's units."""
    true, classes = fold.test_y, setting.data.classes
    logits = setting.loss.classifies
    predicted = outputs if logits else fold.scaling.inverse().on_host(outputs)
    if setting.data.classifying:
        if classes is not None and setting.net.out_size > 1:
            true, predicted = true.argmax(-1)[:, None], predicted.argmax(-1)[..., None]
        else:
            true, predicted = true > 0.5, predicted > (0 if logits else 0.5)
        scores = {"error_rate": (predicted != true).mean(axis=(1, 2))}
    else:
        squares = ((predicted - true) ** 2).mean(axis=1)
        variance = fold.train_y.var(axis=0)
        shares = squares / np.where(variance > 0, variance, 1)
        scores = {"rmse": np.sqrt(squares.mean(axis=1)), "nrmse": np.sqrt(shares.mean(axis=1))}
    if (own := setting.own_metric) is not None:
        if classes is not None:
            true, predicted = classes[true.astype(int)], classes[predicted.astype(int)]
        if true.shape[1] == 1:
            true, predicted = true[:, 0], predicted[..., 0]
        scores[own_name(own)] = np.array([float(own(true, each)) for each in predicted])
    return scores


def constant_output(setting: Setting, fold: Fold) -> np.ndarray:
    """The output of the constant predictor: the training mean, or the classes' frequencies."""
    mean = fold.scaling.on_host(fold.train_y.mean(axis=0))
    if not setting.loss.classifies:
        return mean
    share = np.clip(mean, 1e-6, 1 - 1e-6)
    softmax = setting.loss.name == "cross_entropy" and len(share) > 1
    return np.log(share if softmax else share / (1 - share))


def check_own_metric(setting: Setting, fold: Fold) -> list[float]:
    """Refuse a metric such as accuracy, which would turn every verdict round.

    Returns:
        Its values for perfect, constant and wrong predictions, by which it can be recognized.
    """
    perfect = fold.scaling.on_host(fold.test_y) - 0.5 * (setting.loss.classifies)
    constant = np.broadcast_to(constant_output(setting, fold), perfect.shape)
    trial = np.stack([perfect, constant, np.roll(perfect, 1, axis=0)])
    values = score_outputs(setting, fold, trial)[own_name(setting.own_metric)]
    if not values[0] <= values[1]:
        raise ValueError(
            f"metric gives {values[0]:.3g} for perfect predictions and {values[1]:.3g} for a "
            "constant, but lower must be better. Pass 1 minus it, or its negative."
        )
    return values.tolist()
