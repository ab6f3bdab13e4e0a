"""A study on disk: study.json, and a NumPy file for each finished run set.

A file gets its name only once it is whole, so a kill at any moment leaves a folder that resumes.
Nothing from a file is used unchecked. Format 2 adds a checksum to study.json, and to each NumPy
file its "owner": the study and its own name.
"""

import contextlib
import dataclasses
import hashlib
import json
import math
import os
import re
from pathlib import Path
from typing import Any, get_args, get_origin

import numpy as np

from jaxnn._files import damage_named, read_arrays, written_whole
from jaxnn.comparison._facts import (
    MAX_ARMS,
    MAX_RUNS,
    METHOD,
    Facts,
    Measurements,
    RunSet,
    all_run_sets,
)
from jaxnn.comparison._statistics import check_level

FORMAT = 2
WRITER = "jaxnn version"  # Its name in a fingerprint.
_NUMPY_FILE = re.compile(r"setting\d+-split\d+-seed\d+\.npz")
_MOST_COMPRESSED = 2**26  # More is written plain, and may unpack to 100 times its file.

# A setting's keys in study.json, which never change, and the fields of `Facts` that they fill.
_FIELDS = {
    "labels": "labels",
    "about": "about",
    "splitting": "splitting",
    "arms": "arms",
    "scales": "scales",
    "swept": "swept",
    "rates": "rates",
    "splits": "splits",
    "seeds": "seeds",
    "epochs": "epochs",
    "batch_size": "batch_size",
    "goal": "goal",
    "overlap": "overlap",
    "held_out": "held_out",
    "same_test_rows": "same_test_rows",
    "metrics": "metrics",
    "metric": "metric",
    "margin": "margin",
    "level": "level",
}


class Folder:
    """The folder of one study. With `read_only`, the writing is left to another process.

    `claim` or `read_index` settles whose it is, and comes before `read` and `write`.
    """

    def __init__(self, path: str | os.PathLike[str], read_only: bool = False) -> None:
        self.path, self._read_only = Path(path).expanduser(), read_only
        self._index = self.path / "study.json"
        self._format, self._owner = FORMAT, ""

    @property
    def has_study(self) -> bool:
        return self._index.exists()

    def method(self) -> int:
        """The method by which its study began, or by which a new one would."""
        return 1 if self.has_study and "method" not in self.read_index()[1] else METHOD

    def claim(self, all_facts: list[Facts], fingerprint: dict[str, str]) -> None:
        """Start a study here, or bring its terms up to date. Refuse to touch any other."""
        self._owner = _checksum(fingerprint)
        # Asked first, because another process may start the study between the two questions.
        occupied = self.path.exists() and (
            self.path.is_file() or any(not f.name.startswith(".") for f in self.path.iterdir())
        )
        if not self.has_study:
            if occupied:
                raise ValueError(f"{self.path} holds something else. Choose a new or empty folder.")
            if self._read_only:
                return
            self._start(all_facts, fingerprint)
        stored, found = self.read_index()
        changed = [name for name in fingerprint if found.get(name) != fingerprint[name]]
        differing = [name for name in changed if name not in ("method", WRITER)]
        if not differing and [f.metrics for f in stored] != [f.metrics for f in all_facts]:
            differing = ["the metric's name"]
        if differing:
            raise ValueError(
                f"{self.path} holds a study that differs in: {'; '.join(differing)}. It was "
                "left as it is. Choose another folder, or read it with jaxnn.load_study."
            )
        if list(map(_terms, stored)) != list(map(_terms, all_facts)) and not self._read_only:
            self._write_index(all_facts, found)

    def read_index(self) -> tuple[list[Facts], dict[str, str]]:
        """The facts about each setting, and the study's fingerprint."""
        if not self.has_study:
            raise FileNotFoundError(
                f"{self.path} has no study.json. Pass a folder from checkpoint= or report.save."
            )
        with damage_named(self._index, "a study's index"):
            index = json.loads(self._index.read_bytes())
            if (version := index["format"]) <= FORMAT:
                checksum, fingerprint = index.pop("checksum", None), index["fingerprint"]
                if checksum != (None if version == 1 else _checksum(index)):
                    raise ValueError("its checksum does not match")
                if {*map(type, fingerprint.values())} != {str} or not index["settings"]:
                    raise ValueError("it has no fingerprint or no settings")
                all_facts = [_read_facts(each) for each in index["settings"]]
                if not all(facts.can_join(all_facts[0]) for facts in all_facts[1:]):
                    raise ValueError("its settings are not those of one study")
                self._format, self._owner = version, _checksum(fingerprint)
                return all_facts, fingerprint
        raise ValueError(f"{self._index} has format {version}, not {FORMAT}. Update jaxnn.")

    def read(self, all_facts: list[Facts]) -> dict[RunSet, Measurements]:
        """The run sets that are done."""
        planned, done = {_file_name(each): each for each in all_run_sets(all_facts)}, {}
        for file in sorted(f for f in self.path.glob("*.npz") if _NUMPY_FILE.fullmatch(f.name)):
            if (run_set := planned.get(file.name)) is None:
                raise ValueError(f"{file} is no part of the study in {self._index}. Move it away.")
            try:
                done[run_set] = self._load(file, all_facts[run_set.setting], len(run_set.seeds))
            except ValueError as error:
                raise ValueError(f"{error} Delete it, and run the study again.") from error
        return done

    def write(self, run_set: RunSet, measurements: Measurements) -> None:
        """Keep a finished run set."""
        if self._read_only:
            return
        name = _file_name(run_set)
        owner = {} if self._format == 1 else {"owner": f"{self._owner} {name}"}
        arrays: dict[str, Any] = measurements | owner
        large = sum(array.nbytes for array in measurements.values()) > _MOST_COMPRESSED
        with written_whole(self.path / name) as file:
            (np.savez if large else np.savez_compressed)(file, **arrays)

    def _start(self, all_facts: list[Facts], fingerprint: dict[str, str]) -> None:
        """Studies that start together sign a list, and the first name wins.

        Unlike a lock, a list outlasts a kill harmlessly, and needs no help from the file system.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        claims, name = self.path / ".claims", f"{self._owner}\n".encode()
        with claims.open("a+b", buffering=0) as file:
            file.write(name)
            file.seek(0)
            first = file.readline()
        if not self.has_study:
            if first != name:
                raise ValueError(f"Another study has claimed {self.path}. Choose another folder.")
            self._write_index(all_facts, fingerprint)
        with contextlib.suppress(OSError):  # Another claimant has removed it, or has it open.
            claims.unlink()

    def _write_index(self, all_facts: list[Facts], fingerprint: dict[str, str]) -> None:
        settings = [{key: getattr(f, name) for key, name in _FIELDS.items()} for f in all_facts]
        index = {"format": self._format, "fingerprint": fingerprint, "settings": settings}
        index |= {} if self._format == 1 else {"checksum": _checksum(index)}
        with written_whole(self._index) as file:
            file.write(json.dumps(index, indent=1, ensure_ascii=False).encode())

    def _load(self, file: Path, facts: Facts, seeds: int) -> Measurements:
        what, wanted = "a part of this study", _arrays(facts, seeds)
        if not file.is_file():
            raise ValueError(f"{file} is not {what}.")
        # With room for each array's header, and for text.
        needed = sum(1024 + math.prod(s) * (256 if k == "U" else 8) for s, k in wanted.values())
        limit = min(needed, _MOST_COMPRESSED + 100 * file.stat().st_size)
        with read_arrays(file, what, limit) as arrays:
            found = dict(arrays)
        if str(found.pop("owner", "")) != (
            "" if self._format == 1 else f"{self._owner} {file.name}"
        ):
            raise ValueError(f"{file} belongs to another study, or was renamed.")
        with damage_named(file, what):
            if odd := wanted.keys() ^ found.keys():
                raise ValueError(f"it does not agree with study.json on having {min(odd)}")
            for name, (shape, kinds) in wanted.items():
                if (a := found[name]).shape != shape or a.dtype.kind not in kinds:
                    raise ValueError(f"{name} is {a.dtype}{a.shape}, and study.json has {shape}")
                if name in facts.metrics and not np.isfinite(a).all():
                    raise ValueError(f"{name} is not finite")
        return found


def _file_name(run_set: RunSet) -> str:
    return f"setting{run_set.setting}-split{run_set.split}-seed{run_set.seeds.start}.npz"


def _arrays(facts: Facts, seeds: int) -> dict[str, tuple[tuple[int, ...], str]]:
    """The shape of each array, and the kinds of dtype that it may have."""
    runs = *facts.grid, seeds
    losses = ["loss", "validation_loss"] if facts.held_out else ["loss"]
    scores = [*losses, *facts.metrics, *(f"constant_{name}" for name in facts.metrics)]
    kinds = dict.fromkeys(scores, "f") | {"status": "U", "epochs": "iu", "best_epoch": "iu"}
    kinds |= {} if facts.goal is None else {"reached": "b"}
    curves = {f"{name}_curve": ((*runs, len(facts.curve_epochs)), "f") for name in losses}
    return {**{name: (runs, kind) for name, kind in kinds.items()}, **curves}


def _read_facts(saved: dict[str, Any]) -> Facts:
    """The facts about a setting, if a study could have had them."""
    facts = Facts(**{_FIELDS[key]: value for key, value in saved.items()})
    for field in dataclasses.fields(facts):
        if not _is(value := getattr(facts, field.name), field.type):
            raise ValueError(f"{field.name} is {value!r}")
    check_level(facts.level)
    rules = {
        "arms": 2 <= len(set(facts.arms)) == len(facts.arms) == len(facts.scales) <= MAX_ARMS,
        "runs": min(facts.splits, facts.seeds) > 0 and facts.runs <= MAX_RUNS,
        "epochs": 0 < facts.epochs < 2**32,
        "metrics": facts.metric in facts.metrics,
        "descriptions": facts.about.keys() >= {"data", "network", "loss", "trainer"},
        "margin and overlap": min(facts.margin or 0, facts.overlap) >= 0,
    }
    if broken := [name for name, holds in rules.items() if not holds]:
        raise ValueError(f"no study has such {broken[0]}")
    return facts


def _is(value: Any, kind: Any) -> bool:
    """Whether a value from JSON has the annotated type."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (list, dict):
        items = value.values() if isinstance(value, dict) else value
        return isinstance(value, origin) and all(_is(item, inner[-1]) for item in items)
    if inner:
        return any(_is(value, each) for each in inner)
    if kind is float:
        return type(value) in (int, float) and math.isfinite(value)
    return type(value) is kind


def _terms(facts: Facts) -> tuple[str, float | None, float, bool]:
    return facts.metric, facts.margin, facts.level, facts.swept


def _checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
