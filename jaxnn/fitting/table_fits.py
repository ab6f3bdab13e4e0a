"""`fit_regressor` and `fit_classifier`: read the table, train the candidates, and join them."""

import itertools
from collections.abc import Iterator
from typing import Literal

import numpy as np

from jaxnn._data import Table
from jaxnn._data.samples import Samples, read_samples
from jaxnn._numerics import Key
from jaxnn._progress import until_ctrl_c
from jaxnn.fitting import _policy as policy
from jaxnn.fitting._calibration import calibrate, output_scaling
from jaxnn.fitting._fit import Choices, Fit, Setup
from jaxnn.fitting._rows import Rows
from jaxnn.fitting._second_validation import by_honest_folds, looking_ahead
from jaxnn.fitting._summary import summary
from jaxnn.fitting._wild_targets import without_wild_targets
from jaxnn.initializers._lookup import InitializerLike
from jaxnn.models.model import Classifier, Regressor
from jaxnn.networks.network import Network
from jaxnn.networks.wiring import Rescale
from jaxnn.trainers.gradient import TrainerLike


def fit_regressor(
    x: Table,
    y: Table,
    *,
    sample_weight: Table | None = None,
    groups: Table | None = None,
    split_by: Literal["time", "random"] | None = None,
    repair: bool = True,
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
            columns with a few repeated values are categories, and cells may be missing.
        y: The targets, (rows,) or (rows, outputs). Rows without one are left out.
        sample_weight: How much each row counts.
        groups: A label for each row, such as its batch or patient. Validation holds out whole
            groups, and so tells the error for new ones.
        split_by: "time" validates on later rows, and "random" on single ones. By default it is
            "random", unless the rows show signs of belonging together and that matters.
        repair: Bound features that lie far out, set wild targets aside, and read a rare "MALE" as
            "male". With False, every cell that is present counts as it stands.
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
    samples = read_samples(x, y, sample_weight, groups, categories=True, gaps=True, repair=repair)
    choices = Choices(split_by, repair, members, net, initializer, trainer, epochs, key, progress)
    fit = _fit(samples, choices)
    errors, spread = calibrate(fit)
    return Regressor(
        *fit.committee.network(),
        input_scaling=fit.inputs.scaling,
        repair=fit.inputs.repair,
        output_scaling=output_scaling(fit),
        columns=samples.columns,
        output_names=samples.output_columns.names,
        summary=summary(fit),
        flat=samples.flat,
        errors=errors,
        spread=spread,
    )


def fit_classifier(
    x: Table,
    y: Table,
    *,
    sample_weight: Table | None = None,
    groups: Table | None = None,
    split_by: Literal["time", "random"] | None = None,
    repair: bool = True,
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
    samples = read_samples(
        x, y, sample_weight, groups, categories=True, labels=True, gaps=True, repair=repair
    )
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
    choices = Choices(split_by, repair, members, net, initializer, trainer, epochs, key, progress)
    fit = _fit(samples, choices)
    return Classifier(
        *fit.committee.network(),
        input_scaling=fit.inputs.scaling,
        repair=fit.inputs.repair,
        output_scaling=Rescale(np.zeros(len(classes)), fit.committee.weights.sum()),
        columns=samples.columns,
        output_names=tuple(classes.tolist()),
        summary=summary(fit),
    )


def _fit(samples: Samples, choices: Choices) -> Fit:
    """Ctrl-C leaves the last whole fit, or what the first one has trained."""
    setup = Setup.of(Rows.of(samples, choices.split_by, choices.repair), choices)
    checkpoints = until_ctrl_c(itertools.chain(setup.train(), [None]), "Fitting", stacklevel=4)
    fit = Fit.of(setup, [members for members in checkpoints if members is not None])
    finished = checkpoints[-1] is None
    return until_ctrl_c(_improved(fit), "Fitting", stacklevel=4)[-1] if finished else fit


def _improved(fit: Fit) -> Iterator[Fit]:
    """`fit`, and what each further look at its errors makes of it."""
    choices = fit.setup.choices
    yield fit
    if choices.repair:
        yield (fit := without_wild_targets(fit))
    if choices.split_by is None and fit.setup.rows.together is None:
        yield (fit := by_honest_folds(fit))
    rows = fit.setup.rows
    if fit.held_out and rows.together and rows.together.in_time:
        yield looking_ahead(fit, rows.together.keys[rows.places])
