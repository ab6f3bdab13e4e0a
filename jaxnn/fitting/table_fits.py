"""`fit_regressor` and `fit_classifier`: read the table, train the candidates, and join them."""

import dataclasses
from typing import NamedTuple

import numpy as np

from jaxnn._checks import whole_number
from jaxnn._data import Table
from jaxnn._data.samples import Samples, read_samples
from jaxnn._data.scaling import standardizer
from jaxnn._data.splits import merge_copies
from jaxnn._numerics import Key
from jaxnn._progress import until_ctrl_c
from jaxnn.fitting import _policy as policy
from jaxnn.fitting._candidates import candidates
from jaxnn.fitting._committee import Committee, form_committee
from jaxnn.fitting._cross_training import cross_train
from jaxnn.fitting._folds import deal, padded_size
from jaxnn.fitting._summary import summary
from jaxnn.initializers._lookup import InitializerLike, as_initializer
from jaxnn.losses import Loss, cross_entropy, mse
from jaxnn.models._intervals import ErrorSample
from jaxnn.models.model import Classifier, Regressor
from jaxnn.networks.network import Network, check_network
from jaxnn.networks.wiring import Rescale
from jaxnn.trainers.gradient import TrainerLike, as_trainer
from jaxnn.training._logits import on_logits
from jaxnn.transfer import purelin


def fit_regressor(
    x: Table,
    y: Table,
    *,
    sample_weight: Table | None = None,
    members: int | None = None,
    net: Network | None = None,
    initializer: InitializerLike = None,
    trainer: TrainerLike = None,
    epochs: int | None = None,
    key: Key = 0,
    progress: bool = True,
) -> Regressor:
    """Fit numbers to a table. Scaling, sizes and trainers are chosen from the data.

    Several candidate networks are cross-validated. With f_ck for candidate c, trained without
    fold k, the model is

        f(x) = mean_k Σ_c w_c f_ck(x),    w_c ≥ 0,  Σ_c w_c = 1,

    where w gives the least squared error on the held-out rows: stacking (Wolpert 1992; Breiman
    1996). Those rows also stop the training early and calibrate `predict_interval`. Print the
    model to see what was chosen.

    Args:
        x: A pandas, polars or Arrow frame, an array or nested lists, (rows, columns). Text
            columns with a few repeated values are categories.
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

    Examples:
        >>> x = np.linspace(0, 10, 15)
        >>> model = jaxnn.fit_regressor(x, 2 * x + 100, net=jaxnn.mlp([1, 1]))
        >>> print(model.predict([2.5, 5]).round(1))
        [105. 110.]
    """
    samples = _distinct_rows(read_samples(x, y, sample_weight, categories=True))
    scaling = standardizer(samples.y, samples.weight)
    back = scaling.inverse()
    choices = _Choices(members, net, initializer, trainer, epochs)
    committee = _fit(samples, scaling.on_host(samples.y), mse, choices, key, progress)
    errors, score = None, ""
    if committee.folds.held_out:
        rows = committee.folds.validation_rows
        misses, weight = back.on_host(committee.outputs) - samples.y[rows], samples.weight[rows]
        variance = committee.disagreement() * np.square(back.gain)
        errors = ErrorSample.of(misses, weight, variance, committee.unaveraged)
        sizes = np.sqrt(np.average(misses**2, axis=0, weights=weight))
        score = f"RMSE {', '.join(f'{size:.4g}' for size in sizes)}"
    return Regressor(
        *committee.network(),
        input_scaling=committee.folds.scaling,
        output_scaling=back,
        columns=samples.columns,
        output_names=samples.output_columns.names,
        summary=summary(samples, committee, score),
        flat=samples.flat,
        errors=errors,
    )


def fit_classifier(
    x: Table,
    y: Table,
    *,
    sample_weight: Table | None = None,
    members: int | None = None,
    net: Network | None = None,
    initializer: InitializerLike = None,
    trainer: TrainerLike = None,
    epochs: int | None = None,
    key: Key = 0,
    progress: bool = True,
) -> Classifier:
    """Fit labels `y`, one for each row, to a table. It works as `fit_regressor` does.

    The candidates give logits, and the probabilities are softmax(mean_k Σ_c w_c f_ck(x)), where w
    gives the least cross-entropy on the held-out rows. Σ_c w_c is then an inverse temperature,
    which calibrates `predict_proba`. A `net` needs one output for each class.

    Examples:
        >>> x = np.linspace(0, 10, 15)
        >>> model = jaxnn.fit_classifier(x, np.where(x > 5, "hot", "cold"), net=jaxnn.mlp([1, 2]))
        >>> print(model.predict([1, 9]))
        ['cold' 'hot']
    """
    samples = read_samples(x, y, sample_weight, categories=True, labels=True)
    if (classes := samples.classes) is None:
        raise ValueError(
            f"y has shape {samples.y.shape}. Give one label for each row; for one-hot rows, "
            "y.argmax(axis=1)."
        )
    if len(classes) > policy.MAX_CLASSES:
        raise ValueError(
            f"y holds {len(classes):,} different labels, and the limit is {policy.MAX_CLASSES:,}. "
            "If they are quantities, use fit_regressor."
        )
    samples = _distinct_rows(samples)
    choices = _Choices(members, net, initializer, trainer, epochs)
    committee = _fit(
        samples, samples.y == np.arange(len(classes)), cross_entropy, choices, key, progress
    )
    score = ""
    if committee.folds.held_out:
        rows = committee.folds.validation_rows
        right = committee.outputs.argmax(axis=1) == samples.y[rows, 0]
        score = f"accuracy {np.average(right, weights=samples.weight[rows]):.1%}"
    return Classifier(
        *committee.network(),
        input_scaling=committee.folds.scaling,
        output_scaling=Rescale(np.zeros(len(classes)), committee.weights.sum()),
        columns=samples.columns,
        output_names=tuple(classes.tolist()),
        summary=summary(samples, committee, score),
    )


class _Choices(NamedTuple):
    """What the caller has fixed. The rest is None, and the policy decides it."""

    members: int | None
    net: Network | None
    initializer: InitializerLike
    trainer: TrainerLike
    epochs: int | None


def _distinct_rows(samples: Samples) -> Samples:
    """The rows that count, with copies merged, in an order that does not depend on the caller's."""
    if not samples.x.size:
        raise ValueError("x is None. Pass a table, (rows, columns).")
    if (rows := np.flatnonzero(samples.weight)).size < 2:
        raise ValueError(
            f"Fitting needs two rows with a sample weight above zero, got {rows.size} sample."
        )
    kept, weight = merge_copies(samples.x[rows], samples.y[rows], samples.weight[rows])
    rows = rows[kept]
    return dataclasses.replace(samples, x=samples.x[rows], y=samples.y[rows], weight=weight)


def _fit(
    samples: Samples, targets: np.ndarray, loss: Loss, choices: _Choices, key: Key, progress: bool
) -> Committee:
    members, net, initializer, trainer, epochs = choices
    single = members is not None and whole_number("members", members) == 1
    usual = policy.MEMBERS if samples.x.size < policy.FEWER_MEMBERS_CELLS else policy.FEWER_MEMBERS
    folds = deal(samples, targets, loss, members if members and not single else usual, key)
    inputs, outputs = samples.x.shape[1], targets.shape[1]
    plan = candidates(
        padded_size(folds.training),
        inputs,
        outputs,
        net=None if net is None else _checked_network(net, inputs, outputs, loss),
        trainer=None if trainer is None else as_trainer(trainer),
        epochs=None if epochs is None else whole_number("epochs", epochs),
    )
    rule = as_initializer(initializer)
    checkpoints = (best for each in plan for best in cross_train(each, folds, rule, key, progress))
    latest = {best.net: best for best in until_ctrl_c(checkpoints, "Fitting", stacklevel=4)}
    return form_committee(list(latest.values()), folds, single)


def _checked_network(net: Network, inputs: int, outputs: int, loss: Loss) -> Network:
    net, _ = on_logits(check_network("net", net), loss)
    if net.is_dynamic:
        raise ValueError("net has a state, and a table has no time. Use fit_dynamics.")
    if (net.in_size, net.out_size) != (inputs, outputs):
        raise ValueError(
            f"net is {net.outline()[0]}, but the data needs {inputs} inputs (one for each numeric "
            f"column and each category) and {outputs} outputs (one for each "
            f"{'class' if loss.classifies else 'target'})."
        )
    last = list(net.primitives())[-1]
    if not loss.classifies and getattr(last, "transfer", purelin) != purelin:
        raise ValueError(
            f"net ends in {last.outline()[0]}, but standardized targets need a linear output."
        )
    return net
