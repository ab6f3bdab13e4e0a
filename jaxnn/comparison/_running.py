"""A study that is ready to train, one run set at a time."""

import math
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field

import jax
import numpy as np
from jax import Array

from jaxnn._engine import hosts
from jaxnn._progress import progress_bar
from jaxnn.comparison._facts import Facts, Measurements, RunSet, all_run_sets
from jaxnn.comparison._folder import Folder
from jaxnn.comparison._scoring import score_runs
from jaxnn.comparison._setting import Setting
from jaxnn.initializers.fixed_scale import uniform
from jaxnn.initializers.initializer import Initializer
from jaxnn.networks.network import Network
from jaxnn.training._draws import draw_grid, draw_members
from jaxnn.training._members import Members, train_members
from jaxnn.training.engine import Engine
from jaxnn.training.loop import Job
from jaxnn.training.results import Run, Runs


@dataclass(frozen=True, eq=False)
class Study:
    """The arms, and the settings in which they meet.

    Attributes:
        known_as: Its fingerprint, if a folder has settled that.
        engines: What has trained it so far.
    """

    arms: dict[str, Initializer]
    settings: list[Setting]
    key: Array
    method: int
    known_as: dict[str, str] | None = None
    engines: set[Engine] = field(default_factory=set)

    @property
    def all_facts(self) -> list[Facts]:
        return [setting.facts for setting in self.settings]

    def check_arms_differ(self) -> None:
        """Refuse a setting in which different arms all start alike, and would seem equivalent."""
        rules = {arm.call for arm in self.arms.values() if arm.call}
        for setting in self.settings:
            # An arm may meet itself, as a control, if the network can tell others apart.
            if self._start_alike(setting, self.arms.values()) and (
                len(rules) > 1 or self._start_alike(setting, [uniform(0.5), uniform(1)])
            ):
                raise ValueError(
                    f"Every initializer gives {setting.facts.about['network']} the same starting "
                    "weights, so there is nothing to compare. A network of your own must pass the "
                    "initializer on in its init. Radial ignores it, and spectral_radius changes "
                    "only recurrent layers."
                )

    def run(
        self, done: Container[RunSet], folder: Folder | None, progress: bool
    ) -> Iterator[tuple[RunSet, Measurements]]:
        """Train each run set that is not `done`, write it to the folder, and yield it."""
        planned = all_run_sets(self.all_facts)
        # The processes must train the same ones, even where they see different files.
        finished = hosts.everywhere([each in done for each in planned])
        left = [each for each, skip in zip(planned, finished, strict=True) if not skip]
        sizes = [math.prod(self.settings[s.setting].facts.grid) * len(s.seeds) for s in left]
        with progress_bar(sum(sizes), "run", progress) as bar:
            for run_set, size in zip(left, sizes, strict=True):
                measurements = self._measure(run_set, progress)
                if folder is not None:
                    folder.write(run_set, measurements)
                bar.update(size)
                yield run_set, measurements
        hosts.meet()  # The folder is whole before any process goes on to read it.

    def reproduces(self, done: dict[RunSet, Measurements]) -> bool:
        """Whether one run set of each setting, trained again, has the learning curves in `done`."""
        samples = {run_set.setting: run_set for run_set in done}

        def alike(run_set: RunSet) -> bool:
            curves = self._measure(run_set, False)["loss_curve"], done[run_set]["loss_curve"]
            close = np.isclose(*curves, rtol=1e-3, atol=0, equal_nan=True).all(axis=-1)
            # Rounding sends the odd run astray, but not most runs of an arm.
            return bool((close.mean(axis=(1, 2)) > 0.5).all())

        return len(samples) == len(self.settings) and all(map(alike, samples.values()))

    def replay(self, run_set: RunSet, arm: str, rate: float) -> Run:
        """One run alone."""
        setting = self.settings[run_set.setting]
        job, rates = setting.scaled(run_set.split).job, [rate] if setting.facts.rates else []
        return self._train(run_set, job, {arm: self.arms[arm]}, rates, False)[1][0]

    def drawn_net(self, setting: Setting, job: Job) -> Network:
        """The network that the initializers see."""
        return job.problem.net if self.method == 1 else setting.net

    def _start_alike(self, setting: Setting, arms: Iterable[Initializer]) -> bool:
        job = setting.scaled(0).job
        net = self.drawn_net(setting, job)
        seeds = np.arange(setting.facts.seeds_at_once)  # So many share training's program.
        draws = (draw_members(net, job.problem, arm, self.key, seeds).params for arm in arms)
        first = jax.tree.leaves(next(draws))
        return all(all(map(np.array_equal, first, jax.tree.leaves(each))) for each in draws)

    def _measure(self, run_set: RunSet, progress: bool) -> Measurements:
        setting = self.settings[run_set.setting]
        split = setting.scaled(run_set.split)
        members, runs = self._train(run_set, split.job, self.arms, setting.facts.rates, progress)
        self.engines.add(runs.engine)
        scores = score_runs(setting, split, members.after(runs), runs)
        axes = *setting.facts.grid, len(run_set.seeds)
        return {name: values.reshape(axes + values.shape[1:]) for name, values in scores.items()}

    def _train(
        self,
        run_set: RunSet,
        job: Job,
        arms: dict[str, Initializer],
        rates: list[float],
        progress: bool,
    ) -> tuple[Members, Runs]:
        setting = self.settings[run_set.setting]
        net, sweep = self.drawn_net(setting, job), {"learning_rate": rates} if rates else None
        # The key depends on the split and the seed alone, and that is what pairs the arms.
        key, seeds = jax.random.fold_in(self.key, run_set.split), run_set.seeds
        members, trainers = draw_grid(net, job, setting.trainer, arms, sweep, seeds, key)
        (runs,) = train_members(members, job, trainers, progress=progress)
        return members, runs
