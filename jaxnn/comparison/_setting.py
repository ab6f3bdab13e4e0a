"""One data set, network and trainer, and the training job that each split makes of them."""

import functools
import math
from typing import NamedTuple

import numpy as np

from jaxnn._checks import choose, positive_number, real_number, whole_number
from jaxnn._data.layout import Layout, common_shape
from jaxnn._data.scaling import standardizer
from jaxnn._data.splits import Split
from jaxnn.comparison._facts import EPOCHS, Facts
from jaxnn.comparison._splitting import Splits
from jaxnn.comparison._targets import output_range, target_scaling
from jaxnn.comparison.dataset import Options, StudyData
from jaxnn.losses import Loss, as_loss
from jaxnn.networks.layers import short_name
from jaxnn.networks.network import Network
from jaxnn.networks.wiring import Rescale
from jaxnn.training._logits import on_logits
from jaxnn.training.loop import NEVER, Job
from jaxnn.training.problem import Problem
from jaxnn.training.results import check_patience
from jaxnn.training.trainer import Trainer
from jaxnn.transfer import as_transfer


class ScaledSplit(NamedTuple):
    """A split, ready to train on and to score.

    Attributes:
        job: The training and validation data, scaled by the training rows.
        test: The test data, scaled likewise.
        train_y: The training targets, unscaled.
        test_y: The test targets that count, unscaled.
        scaling: From the targets' units to the network's.
    """

    job: Job
    test: Problem
    train_y: np.ndarray
    test_y: np.ndarray
    scaling: Rescale


class Setting:
    """Everything but the initializer. Within a setting, the arms are compared.

    It checks the caller's options. Those that a report needs go into its `facts`, of which the
    fields that do not follow from the options are `settled` already.
    """

    def __init__(
        self,
        data: StudyData,
        splits: Splits,
        net: Network,
        trainer: Trainer,
        options: Options,
        settled: functools.partial[Facts],
    ) -> None:
        self.data, self.splits, self.net, self.trainer = data, splits, net, trainer
        self.loss = on_logits(net, as_loss(options["loss"]))[1]
        _check_fit(data, net, self.loss)
        if options["patience"] is not None and not splits.held_out:
            raise ValueError(
                "patience watches validation rows, and splits=None has none. Use goal."
            )
        self.patience = check_patience(options["patience"], splits)
        self.warmup = whole_number("warmup", options["warmup"], 0)
        truncates = options["truncate"] is not None and net.is_dynamic
        self.truncate = whole_number("truncate", options["truncate"]) if truncates else None
        self.standardize = bool(options["standardize"])

        metric, margin, goal = options["metric"], options["margin"], options["goal"]
        self.own_metric = metric if callable(metric) else None
        metrics = self._metric_names(goal is not None)
        metric = metrics[0] if metric is None or callable(metric) else metric
        choose("metric for this study", metric, dict.fromkeys(metrics))
        usual_seeds, fewest_seeds = (5, 1) if len(splits.each) > 1 else (100, 2)
        seeds = usual_seeds if options["seeds"] is None else options["seeds"]
        size = f"{data.units:,} {data.unit}"
        size += "" if data.classes is None else f" in {len(data.classes)} classes"
        about = {"data": size, "network": short_name(net), "loss": self.loss.name}
        about |= {"copies": splits.copies} if splits.copies else {}
        self.facts = settled(
            about=about | {"trainer": trainer.name},
            splitting=splits.description,
            splits=len(splits.each),
            seeds=whole_number("seeds", seeds, fewest_seeds),
            epochs=min(whole_number("epochs", options["epochs"]), NEVER),
            batch_size=self._batch_size(options["batch_size"]),
            goal=None if goal is None else real_number("goal", goal),
            overlap=splits.overlap,
            held_out=splits.held_out,
            same_test_rows=splits.reuse_test_rows,
            metrics=metrics,
            metric=metric,
            margin=None if margin is None else positive_number("margin", margin, or_zero=True),
        )

    def scaled(self, index: int) -> ScaledSplit:
        """The job and the test data of one split. All splits have equal shapes."""
        split, facts = self.splits.each[index], self.facts
        train, validation, test = (self._layout(split, part) for part in split)
        x, y = self.data.x, self.data.y[:, -self.net.out_size :]  # One may stand for two classes.
        if self.standardize and x.size:
            x = standardizer(x[train.counted]).on_host(x)
        scaling = self._target_scaling(y[train.counted])
        targets = scaling.on_host(y)

        def problem(layout: Layout, part: str, truncate: int | None = None) -> Problem:
            shape, masked = self._shapes[part]
            padded = layout.padded(shape)
            return padded.problem(self.net, self.loss, x, targets, masked=masked, truncate=truncate)

        job = Job(
            problem(train, "train", self.truncate),
            validation=problem(validation, "validation") if facts.held_out else None,
            batch_size=facts.batch_size,
            epochs=facts.epochs,
            patience=self.patience,
            goal=facts.goal,
        )
        return ScaledSplit(job, problem(test, "test"), y[train.counted], y[test.counted], scaling)

    def _metric_names(self, has_goal: bool) -> list[str]:
        """The scores that its runs get, with the default one first."""
        names = ["rmse", "nrmse"] if self.net.out_size == 1 else ["nrmse", "rmse"]
        names = ["error_rate"] if self.data.classifying else names
        names = [EPOCHS, *names] if has_goal else names
        if self.own_metric is not None:
            own = getattr(self.own_metric, "__name__", "")
            names.insert(0, f"own_{own if own.isidentifier() else 'metric'}")
        return [*names, "test_loss"]

    def _batch_size(self, given: int | str | None) -> int | None:
        """None for all. "auto" is a power of two from 16 to 256, for 8 or more steps an epoch."""
        rows = self._shapes["train"][0][0]
        if given == "auto":
            size = min(256, max(16, 1 << max(0, rows.bit_length() - 4)))
        else:
            size = rows if given is None else whole_number("batch_size", given)
        return None if size >= rows or self.trainer.full_batch else size

    def _target_scaling(self, y: np.ndarray) -> Rescale:
        loss, zeros = self.loss, np.zeros(self.net.out_size)
        if loss.likelihood or loss.classifies or loss.inverse_link is not None:
            return Rescale(zeros)  # Such a loss gives the targets' own values a meaning.
        if self.data.classifying:  # "No" and "yes" are the ends of the outputs' range.
            return Rescale(zeros, 2.0, -1.0) if self._output_range[0] == -1 else Rescale(zeros)
        return target_scaling(y, *self._output_range) if self.standardize else Rescale(zeros)

    @functools.cached_property
    def _output_range(self) -> tuple[float, float]:
        return output_range(self.net)

    @functools.cached_property
    def _shapes(self) -> dict[str, tuple[tuple[int, ...], bool]]:
        """For each part, the shape that holds it in every split, and whether that takes a mask."""
        found = {}
        for name, parts in zip(Split._fields, zip(*self.splits.each, strict=True), strict=True):
            shape = common_shape(map(self._layout, self.splits.each, parts))
            fewest = min(each.counts.sum() for each in map(self._layout, self.splits.each, parts))
            if len(parts[0]) and not fewest:
                raise ValueError(f"warmup={self.warmup} leaves no {name} ticks. Lower it.")
            found[name] = shape, bool(fewest < math.prod(shape))
        return found

    def _layout(self, split: Split, part: np.ndarray) -> Layout:
        bounds = self.data.bounds
        if not len(part) or (bounds is None and not self.net.is_dynamic and not self.warmup):
            return Layout.of_rows(part)
        if bounds is None:
            # A later stretch is simulated from the first training tick, which sets its state.
            start, first, stop = np.minimum(split.train[:1], part[:1]), part[:1], part[-1:] + 1
        else:
            start, first, stop = bounds[part], bounds[part], bounds[part + 1]
        layout = Layout.of_stretches(start, stop, np.maximum(first, start + self.warmup))
        return layout if self.net.is_dynamic else Layout.of_rows(layout.counted)


def _check_fit(data: StudyData, net: Network, loss: Loss) -> None:
    if not net.parameter_count:
        raise ValueError("This network has no parameters to train. Add a layer to it.")
    if loss.inverse_link is not None:
        if loss.link is None:
            raise ValueError(f"A study needs the link of {loss.name}. Pass link= to its Loss too.")
        if as_transfer(loss.inverse_link).collective and data.classes is None:
            raise ValueError("The rows of y do not add up to 1. Pass loss='binary_cross_entropy'.")
    inputs, outputs = data.x.shape[1], data.y.shape[1]
    if net.in_size != inputs:
        raise ValueError(
            f"x gives {inputs} inputs, but the network takes {net.in_size}. A text column gives "
            "one for each of its values. Change the network's size, or let it follow the data: "
            "net=lambda inputs, outputs: jaxnn.mlp([inputs, 16, outputs])."
        )
    if net.out_size == outputs or (data.classes is not None and (net.out_size, outputs) == (1, 2)):
        return
    what = "column(s)" if data.classes is None else "classes"
    hint = "" if data.classifying or outputs > 1 else " For labels, pass loss='cross_entropy'."
    raise ValueError(
        f"y has {outputs} {what}, but the network has {net.out_size} output(s). Give it "
        f"{outputs}.{hint}"
    )
