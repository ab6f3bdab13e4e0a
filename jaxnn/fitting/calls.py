"""`fit_regressor` and `fit_classifier`."""

from typing import Any

import numpy as np

from jaxnn._checks import finite_array, whole_number
from jaxnn._data.columns import Columns, encode_labels
from jaxnn._data.samples import sample_weights
from jaxnn._data.scaling import standardizer
from jaxnn._data.tables import column_names, require_aligned
from jaxnn._numerics import Key, default_float, numpy_generator
from jaxnn.fitting.candidates import candidates
from jaxnn.fitting.committee import Committee, form_committee
from jaxnn.fitting.cross_training import cross_train
from jaxnn.fitting.folds import copy_groups, held_out_rows, padded_size, split
from jaxnn.initializers.lookup import InitializerLike
from jaxnn.losses import Loss, cross_entropy, mse
from jaxnn.models.classifier import Classifier
from jaxnn.models.intervals import ErrorSample
from jaxnn.models.regressor import Regressor
from jaxnn.networks.network import Network, check_network
from jaxnn.networks.wiring import Rescale
from jaxnn.trainers.gradient import TrainerLike, as_trainer
from jaxnn.training._logits import on_logits
from jaxnn.training.problem import Problem
from jaxnn.transfer import purelin

MAX_CLASSES = 2000


def fit_regressor(
    x: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    members: int | None = None,
    net: Network | None = None,
    initializer: InitializerLike = None,
    trainer: TrainerLike = None,
    epochs: int | None = None,
    key: Key = 0,
    progress: bool = True,
) -> Regressor:
    """Fit numbers to a table. Scaling, sizes and trainers are chosen from the data.

    Several kinds of network are trained on ten folds. The held-out rows stop them early, weigh
    the kinds, and calibrate `predict_interval`. Print the model to see what was chosen.

    Args:
        x: A data frame, an array or nested lists, (rows, columns). Text columns with a few
            repeated values are categories.
        y: The targets, (rows,) or (rows, outputs).
        sample_weight: How much each row counts.
        members: How many members to average: 10 by default, and 4 on large data. With 1, the model
            is one plain network, the best of several starts.
        net: Train only this network. It sees standardized inputs and targets.
        initializer: The rule for the starting weights.
        trainer: Train only with this.
        epochs: The most epochs for each network.
        key: Sets the folds and the starting weights.
        progress: Show a progress bar on long work.
    """
    require_same_rows(x, y, sample_weight)
    values = finite_array("y", y).astype(np.float64)
    if values.ndim not in (1, 2):
        raise ValueError(f"y has shape {values.shape}. Pass (rows,) or (rows, outputs).")
    table = _Table(x, values.reshape(len(values), -1), sample_weight)
    scaling = standardizer(table.y, table.weight)
    targets, back = scaling.on_host(table.y), scaling.inverse()
    fit = table.fit(targets, mse, members, net, initializer, trainer, epochs, key, progress)

    names = column_names(y)
    model = Regressor(
        fit.net,
        fit.params,
        input_scaling=table.scaling,
        output_scaling=back,
        columns=table.columns,
        output_names=tuple(names) if names else None,
        summary=table.summary(fit, ""),
        flat=values.ndim == 1,
    )
    if not len(fit.rows):
        return model
    misses, weight = back.on_host(fit.outputs) - table.y[fit.rows], table.weight[fit.rows]
    variance = (
        model.replace(columns=None, flat=False).predict_members(table.x[fit.rows]).var(axis=0)
    )
    sizes = np.sqrt(np.average(misses**2, axis=0, weights=weight))
    summary = table.summary(fit, f"RMSE {', '.join(f'{size:.4g}' for size in sizes)}")
    return model.replace(
        errors=ErrorSample.of(misses, weight, variance, fit.unaveraged), summary=summary
    )


def fit_classifier(
    x: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    members: int | None = None,
    net: Network | None = None,
    initializer: InitializerLike = None,
    trainer: TrainerLike = None,
    epochs: int | None = None,
    key: Key = 0,
    progress: bool = True,
) -> Classifier:
    """Fit labels `y`, one for each row, to a table. It works as `fit_regressor` does.

    The held-out rows also calibrate `predict_proba`. A `net` needs one output for each class.
    """
    require_same_rows(x, y, sample_weight)
    classes, codes = encode_labels("y", y)
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y holds {len(classes):,} different labels, and the limit is {MAX_CLASSES:,}. "
            "If they are quantities, use fit_regressor."
        )
    table = _Table(x, codes[:, None], sample_weight)
    targets = table.y == np.arange(len(classes))
    if net is not None:
        net, _ = on_logits(check_network("net", net), cross_entropy)
    fit = table.fit(
        targets, cross_entropy, members, net, initializer, trainer, epochs, key, progress
    )

    score = ""
    if len(fit.rows):
        right = fit.outputs.argmax(axis=1) == table.y[fit.rows, 0]
        score = f"accuracy {np.average(right, weights=table.weight[fit.rows]):.1%}"
    return Classifier(
        fit.net,
        fit.params,
        input_scaling=table.scaling,
        output_scaling=Rescale(np.zeros(len(classes)), fit.gain),
        columns=table.columns,
        output_names=tuple(classes.tolist()),
        summary=table.summary(fit, score),
    )


def require_same_rows(x: Any, y: Any, sample_weight: Any) -> None:
    """Refuse pandas indexes that disagree, whichever of the three have one."""
    require_aligned({"x": x, "y": y})
    require_aligned({"x": x, "sample_weight": sample_weight})
    require_aligned({"y": y, "sample_weight": sample_weight})


class _Table:
    """The rows that count, as numbers, in an order that does not depend on the caller's."""

    def __init__(self, x: Any, y: np.ndarray, sample_weight: Any) -> None:
        self.columns = Columns.of("x", x)
        inputs = self.columns.encode("x", x)
        if len(inputs) != len(y):
            raise ValueError(
                f"x has {len(inputs)} rows but y has {len(y)}. Give one target for each."
            )
        weight = sample_weights(sample_weight, len(y))
        if (rows := np.flatnonzero(weight)).size < 2:
            raise ValueError(
                f"Fitting needs two rows with a sample weight above zero, got {rows.size} sample."
            )
        # Sorting by the rows' bytes is much faster than sorting column by column.
        whole = np.ascontiguousarray(np.column_stack([inputs, y, weight])[rows] + 0.0)
        rows = rows[np.argsort(whole.view(f"V{whole[0].nbytes}")[:, 0])]
        groups = copy_groups(inputs[rows], y[rows])
        self.weight = np.bincount(groups, weight[rows])
        rows = rows[np.unique(groups, return_index=True)[1]]
        self.x, self.y = inputs[rows], y[rows]
        self.scaling = standardizer(self.x, self.weight)

    def fit(
        self,
        targets: np.ndarray,
        loss: Loss,
        members: int | None,
        net: Network | None,
        initializer: InitializerLike,
        trainer: TrainerLike,
        epochs: int | None,
        key: Key,
        progress: bool,
    ) -> Committee:
        (rows, inputs), outputs = self.x.shape, targets.shape[1]
        if net is not None:
            _check_fits(check_network("net", net), inputs, outputs, loss)
        single = members is not None and whole_number("members", members) == 1
        starts = members if members and not single else 10 if rows * inputs < 1_000_000 else 4
        held_out = held_out_rows(self.y[:, 0], inputs, starts, numpy_generator(key))
        plan = candidates(
            padded_size(rows - min(map(len, held_out), default=0)),
            inputs,
            outputs,
            net,
            None if trainer is None else as_trainer(trainer),
            None if epochs is None else whole_number("epochs", epochs),
        )
        x, y = (
            values.astype(default_float()) for values in (self.scaling.on_host(self.x), targets)
        )
        whole = Problem(plan[0].net, x, y, loss, self.weight / self.weight.sum())
        splits = split(whole, held_out)
        trained = (cross_train(each, splits, starts, initializer, key, progress) for each in plan)
        return form_committee(whole, trained, held_out, single)

    def summary(self, fit: Committee, score: str) -> str:
        members = getattr(fit.net, "size", 1)
        head = f"{len(self.x):,} rows of {len(self.columns.labels)} columns, "
        head += f"the mean of {members} members, each made of:" if members > 1 else "one network:"
        tail = (
            f"On held-out rows: {score}." if score else "There were too few rows to hold any out."
        )
        return "\n".join([head, *(f"  {line}" for line in fit.lines), tail])


def _check_fits(net: Network, inputs: int, outputs: int, loss: Loss) -> None:
    if net.is_dynamic:
        raise ValueError("net has a state, and a table has no time. Use fit_dynamics.")
    if (net.in_size, net.out_size) != (inputs, outputs):
        raise ValueError(
            f"net is {net.outline()[0]}, but the data needs {inputs} inputs (one for each numeric "
            f"column and each category) and {outputs} outputs (one for each "
            f"{'target' if loss == mse else 'class'})."
        )
    last = list(net.primitives())[-1]
    if loss == mse and getattr(last, "transfer", purelin) != purelin:
        raise ValueError(
            f"net ends in {last.outline()[0]}, but standardized targets need a linear output."
        )
