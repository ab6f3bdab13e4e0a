"""A study that is ready to train, piece by piece."""

from collections.abc import Iterable
from dataclasses import dataclass

import jax
import numpy as np
from jax import Array

from jaxnn._engine import hosts
from jaxnn._progress import progress_bar
from jaxnn.comparison.folder import Folder
from jaxnn.comparison.outcomes import Design, Outcome, Piece, pieces
from jaxnn.comparison.scoring import score_runs
from jaxnn.comparison.setting import Fold, Setting
from jaxnn.initializers.fixed_scale import uniform
from jaxnn.initializers.initializer import Initializer
from jaxnn.training._draws import draw_grid, draw_members
from jaxnn.training._members import train_members
from jaxnn.training.results import Run, Runs


@dataclass(frozen=True, eq=False)
class Study:
    """The arms, and the settings in which they meet.

    Attributes:
        known_as: Its fingerprint, if a folder has settled that.
    """

    arms: dict[str, Initializer]
    settings: list[Setting]
    designs: list[Design]
    key: Array
    method: int
    known_as: dict[str, str] | None = None

    def check_arms_differ(self) -> None:
        """Refuse a setting in which different arms all start alike, and would seem equivalent."""
        rules = {arm.call for arm in self.arms.values() if arm.call}
        for index, design in enumerate(self.designs):
            # An arm may meet itself, as a control, if the network can tell others apart.
            if self._start_alike(index, self.arms.values()) and (
                len(rules) > 1 or self._start_alike(index, [uniform(0.5), uniform(1)])
            ):
                raise ValueError(
                    f"Every initializer gives {design.about['network']} the same starting weights, "
                    "so there is nothing to compare. A network of your own must pass the "
                    "initializer on in its init. Radial ignores it, and spectral_radius changes "
                    "only recurrent layers."
                )

    def _start_alike(self, index: int, arms: Iterable[Initializer]) -> bool:
        problem = self.settings[index].fold(0).job.problem
        seeds = np.array(self.designs[index].piece(index, 0, 0).seeds)  # Shares training's program.
        first = None
        for arm in arms:
            start = jax.tree.leaves(draw_members(problem.net, problem, arm, self.key, seeds).params)
            if first and not all(map(np.array_equal, first, start)):
                return False
            first = start
        return True

    def run(self, done: dict[Piece, Outcome], folder: Folder | None, progress: bool) -> None:
        """Train every piece that is not in `done`, and add it there and to the folder."""
        planned = pieces(self.designs)
        # The processes must train the same pieces, even where they see different files.
        finished = hosts.everywhere([piece in done for piece in planned])
        left = [piece for piece, skip in zip(planned, finished, strict=True) if not skip]
        with progress_bar(sum(map(self._members, left)), "run", progress) as bar:
            for piece in left:
                done[piece] = self._outcome(piece, progress)
                if folder is not None:
                    folder.write(piece, done[piece])
                bar.update(self._members(piece))
        hosts.meet()  # The folder is whole before any process goes on to read it.

    def reproduces(self, done: dict[Piece, Outcome]) -> bool:
        """Whether one piece of each setting, trained again, has the learning curves in `done`."""
        samples = {piece.setting: piece for piece in done}

        def alike(piece: Piece) -> bool:
            curves = self._outcome(piece, False)["loss_curve"], done[piece]["loss_curve"]
            close = np.isclose(*curves, rtol=1e-3, atol=0, equal_nan=True).all(axis=-1)
            # Rounding sends the odd run astray, but not most runs of an arm.
            return bool((close.mean(axis=(1, 2)) > 0.5).all())

        return len(samples) == len(self.settings) and all(map(alike, samples.values()))

    def replay(self, setting: int, split: int, arm: str, rate: float, seed: int) -> Run:
        """One run alone."""
        chosen, piece = self.settings[setting], Piece(setting, split, range(seed, seed + 1))
        rates = (rate,) if chosen.rates else ()
        return self._train(piece, chosen.fold(split), {arm: self.arms[arm]}, rates, False)[0]

    def _members(self, piece: Piece) -> int:
        return len(self.arms) * max(1, len(self.settings[piece.setting].rates)) * len(piece.seeds)

    def _train(
        self,
        piece: Piece,
        fold: Fold,
        arms: dict[str, Initializer],
        rates: tuple[float, ...],
        progress: bool,
    ) -> Runs:
        # The key depends on the split and the seed alone, and that is what pairs the arms.
        key = jax.random.fold_in(self.key, piece.split)
        sweep = {"learning_rate": rates} if rates else None
        trainer = self.settings[piece.setting].trainer
        problem = fold.job.problem
        members, trainers = draw_grid(problem.net, problem, trainer, arms, sweep, piece.seeds, key)
        (runs,) = train_members(members, fold.job, trainers, progress=progress)
        return runs

    def _outcome(self, piece: Piece, progress: bool) -> Outcome:
        setting = self.settings[piece.setting]
        fold = setting.fold(piece.split)
        runs = self._train(piece, fold, self.arms, setting.rates, progress)
        scores = score_runs(setting, self.designs[piece.setting], fold, runs)
        axes = len(self.arms), max(1, len(setting.rates)), len(piece.seeds)
        return {name: values.reshape(axes + values.shape[1:]) for name, values in scores.items()}
