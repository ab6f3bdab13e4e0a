"""`compare_initializers`, `sweep_scale` and `load_study`."""

import itertools
import os
from collections.abc import Callable, Iterable
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from jaxnn._checks import positive_number
from jaxnn._data import Records, Table
from jaxnn._engine import hosts
from jaxnn._numerics import Key
from jaxnn._progress import until_ctrl_c
from jaxnn.comparison._facts import METHOD, Facts, Measurements, RunSet
from jaxnn.comparison._fingerprint import fingerprint, recognized
from jaxnn.comparison._folder import Folder
from jaxnn.comparison._planning import Ladder, NetworkLike, OneOrSeveral, Rates, plan_study
from jaxnn.comparison.dataset import Datasets, Options, Splitter, datasets_of
from jaxnn.comparison.report import Report
from jaxnn.initializers._lookup import InitializerLike, InitializersLike, as_initializer
from jaxnn.initializers.fixed_scale import LITERATURE, uniform
from jaxnn.losses import LossLike
from jaxnn.trainers.gradient import TrainerLike

SCALES = (0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 1.0, 2.0, 4.0, 8.0)


def compare_initializers(
    net: OneOrSeveral[NetworkLike],
    x: Records | Datasets | None,
    y: Records | None = None,
    *,
    initializers: InitializersLike = LITERATURE,
    trainer: OneOrSeveral[TrainerLike] = None,
    loss: LossLike = "mse",
    epochs: int = 80,
    batch_size: int | Literal["auto"] | None = "auto",
    learning_rates: Rates = None,
    patience: int | None = None,
    goal: float | None = None,
    metric: str | Callable[[np.ndarray, np.ndarray], float] | None = None,
    margin: float | None = None,
    level: float = 0.95,
    splits: int | Iterable[Iterable[ArrayLike]] | Splitter | None = 20,
    groups: Table | None = None,
    split_by: Literal["time"] | None = None,
    seeds: int | None = None,
    standardize: bool = True,
    warmup: int = 0,
    truncate: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    key: Key = 0,
    progress: bool = True,
) -> Report:
    """Find out which initializer is best, or that it makes no difference.

    All initializers meet the same splits, batches and base random numbers. Each gets its own
    learning rate, tuned on each split's validation rows, and is then scored on the test rows.
    Ctrl-C stops the study and returns the splits that are done.

    A pair's J differences, one for each split, have the mean d and the standard deviation s. Its
    interval is d ± t·s·√(1/J + n_test/(n - n_test)), with Bonferroni's correction in Student's t.
    See Nadeau and Bengio, "Inference for the Generalization Error", Machine Learning 52 (2003).

    Args:
        net: A network, or a function `(inputs, outputs) -> network` that fits one to the data's
            sizes. A dict or a list of them compares the initializers on each.
        x: Raw features: an array or a data frame, which may have text columns. For a dynamic
            network, one record or a list of records. Or, without `y`, a dict of data sets, each
            a pair `(x, y)` or a `Dataset`.
        y: Targets in their own units, or labels of any kind.
        initializers: The arms: a list, or a dict by name.
        trainer: A trainer, or a dict or a list of them. The default is Adam.
        loss: "cross_entropy" for classes. Otherwise `y` is a quantity, unless `metric` is
            "error_rate".
        epochs: The budget of each run. The epoch with the lowest validation loss is kept.
        batch_size: Rows for each step; None for all. "auto" takes 16 to 256, by the data's size.
        learning_rates: The rates to try, or a dict of them by the trainer's name. The default is
            0.1, 0.3, 1, 3 and 10 times the trainer's own.
        patience: Stop a run after this many epochs without a lower validation loss.
        goal: Stop a run once its training loss, on the scaled targets, is this low, and compare
            the epochs that this takes.
        metric: The score that decides: "error_rate", "rmse", "nrmse", "test_loss",
            "epochs_to_goal", or a function `(y_true, y_predicted)` for which lower is better.
        margin: The largest difference that does not matter, in the score's units (0.01 for one
            point of error rate). The default is 1% of a constant predictor's score.
        level: The confidence with which all of a setting's intervals hold at once.
        splits: How many 60/20/20 splits to draw. Or your own: a list of positions (train, test)
            or (train, validation, test), or a scikit-learn splitter. None trains and scores on
            all rows, for a task such as XOR. Drawn splits keep the copies of a row together.
        groups: A label for each row. Rows with the same label stay in the same part of a split.
        split_by: "time" keeps training before validation before test, as is always done for a
            single record of a dynamic network.
        seeds: Runs for each split: 5 by default, or 100 where there is at most one split.
        standardize: Scale the features and targets by each split's training rows.
        warmup: Leave the first ticks of each record out of the loss and the scores.
        truncate: Backpropagate through time only within stretches of this many ticks.
        checkpoint: A folder that keeps each finished split. The same call resumes from it.
        key: Sets the splits, the starting weights and the batches.
        progress: Show a progress bar on long work.

    Examples:
        >>> from jaxnn.initializers import uniform
        >>> arms = {"small": uniform(0.5), "huge": uniform(99)}
        >>> net, (x, y) = jaxnn.mlp([1, 4, 1]), jaxnn.tasks.sine(60)
        >>> jaxnn.compare_initializers(net, x, y, initializers=arms, splits=5).winner
        'small'
    """
    arguments = locals()
    options = cast(Options, {name: arguments[name] for name in Options.__annotations__})
    folder = None if checkpoint is None else Folder(checkpoint, read_only=not hosts.is_first())
    method = METHOD if folder is None else folder.method()
    study = plan_study(
        net, datasets_of(x, y), initializers, trainer, learning_rates, options, level, key, method
    )
    study.check_arms_differ()
    done: dict[RunSet, Measurements] = {}
    if folder is not None:
        study = recognized(study, folder) if folder.has_study else study
        folder.claim(study.all_facts, fingerprint(study))
        done = folder.read(study.all_facts)
    results = itertools.chain(done.items(), study.run(done, folder, progress))
    return Report(study.all_facts, dict(until_ctrl_c(results, "The study")), study)


def sweep_scale(
    net: OneOrSeveral[NetworkLike],
    x: Records | Datasets | None,
    y: Records | None = None,
    *,
    scales: Iterable[float] = SCALES,
    family: Callable[[float], InitializerLike] = uniform,
    **options: Any,
) -> Report:
    """Find the best scale of one family of initializers. `report.best_scale` has its interval.

    Args:
        net: As for `compare_initializers`.
        x: Features, or a dict of data sets.
        y: Targets or labels.
        scales: The scales to try. The default runs from 0.01 to 8.
        family: From a scale to an initializer. The default gives U(-scale, scale).
        **options: The other arguments of `compare_initializers`.

    Examples:
        >>> net, (x, y) = jaxnn.mlp([1, 4, 1]), jaxnn.tasks.sine(60)
        >>> jaxnn.sweep_scale(net, x, y, scales=[0.5, 99], splits=5).conclusion
        'Best scale: 0.5 (95% interval 0.5 to 0.5).'
    """
    if "initializers" in options:
        raise TypeError("sweep_scale takes family= and scales= in place of initializers=.")
    listed = list(scales) if isinstance(scales, Iterable) else [scales]
    rungs = sorted({positive_number("Each scale", s) for s in np.ravel(listed).tolist()})
    if len(rungs) < 2:
        raise ValueError("scales must list at least two different numbers.")
    arms = [as_initializer(family(scale)) for scale in rungs]
    names = [arm.name for arm in arms]
    if len(set(names)) < len(names):
        names = [f"{name}({scale!r})" for name, scale in zip(names, rungs, strict=True)]
    ladder = Ladder(zip(names, arms, strict=True))
    ladder.scales = list(rungs)
    return compare_initializers(net, x, y, initializers=ladder, **options)


def load_study(folder: str | os.PathLike[str], *others: str | os.PathLike[str]) -> Report:
    """The report on a study from `checkpoint=` or `report.save`, finished or not.

    It needs neither the data nor any training. `report.analyze` judges it anew.

    Args:
        folder: The study's folder.
        *others: Further parts of the study: the same initializers in other settings, such as
            data sets that ran on other machines.
    """
    all_facts: list[Facts] = []
    done: dict[RunSet, Measurements] = {}
    digests: dict[str, str] = {}
    for source in map(Folder, (folder, *others)):
        more, own = source.read_index()
        if not (found := source.read(more)):
            raise ValueError(f"No split in {source.path} has finished. Run the study again.")
        if all_facts and not all(new.can_join(old) for new in more for old in all_facts):
            raise ValueError(
                f"{source.path} is no further part of this study. The parts need the same "
                "initializers, and data sets, networks or trainers of different names."
            )
        done |= {s._replace(setting=s.setting + len(all_facts)): m for s, m in found.items()}
        digests = {name: digests.get(name, "") + digest for name, digest in own.items()}
        all_facts += more
    return Report(all_facts, done, digests)
