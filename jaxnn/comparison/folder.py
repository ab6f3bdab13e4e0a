"""A study on disk: study.json, and a NumPy file for each finished piece.

A file gets its name only once it is whole, so a kill at any moment leaves a folder that resumes.
Format 2 adds a checksum to study.json, and to each piece its "owner": the study and its own name.
"""

import contextlib
import dataclasses
import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from jaxnn._files import damage_named, read_arrays, written_whole
from jaxnn.comparison.layout import check_outcome, most_bytes, read_design
from jaxnn.comparison.outcomes import METHOD, Design, Outcome, Piece

FORMAT = 2
_PIECE = re.compile(r"setting(\d+)-split(\d+)-seed(\d+)\.npz")
_MOST_COMPRESSED = 2**26  # A larger piece is written plain, and may unpack to 100 times its file.


class Folder:
    """The folder of one study. With `read_only`, the writing is left to another process.

    `claim` or `read_index` settles whose it is, and comes before `read` and `write`.
    """

    def __init__(self, path: str | os.PathLike[str], read_only: bool = False) -> None:
        self.path, self._read_only = Path(path).expanduser(), read_only
        self._index = self.path / "study.json"
        self._format, self._owner = FORMAT, ""

    def method(self) -> int:
        """The method by which its study began, or by which a new one would."""
        return 1 if self._index.exists() and "method" not in self.read_index()[1] else METHOD

    def claim(self, designs: list[Design], fingerprint: dict[str, str]) -> None:
        """Start a study here, or bring its terms up to date. Refuse to touch any other."""
        self._owner = _checksum(fingerprint)
        # Asked first, because another process may start the study between the two questions.
        occupied = self.path.exists() and (
            self.path.is_file() or any(not f.name.startswith(".") for f in self.path.iterdir())
        )
        if not self._index.exists():
            if occupied:
                raise ValueError(f"{self.path} holds something else. Choose a new or empty folder.")
            if self._read_only:
                return
            self._start(designs, fingerprint)
        stored, found = self.read_index()
        differing = [n for n in fingerprint if n != "method" and found.get(n) != fingerprint[n]]
        if not differing and [d.metrics for d in stored] != [d.metrics for d in designs]:
            differing = ["the metric's name"]
        if differing:
            raise ValueError(
                f"{self.path} holds a study that differs in: {'; '.join(differing)}. It was "
                "left as it is. Choose another folder, or read it with jaxnn.load_study."
            )
        if list(map(_terms, stored)) != list(map(_terms, designs)) and not self._read_only:
            self._write_index(designs, found)

    def read_index(self) -> tuple[list[Design], dict[str, str]]:
        """The study's designs and its fingerprint."""
        if not self._index.exists():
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
                designs = [read_design(each) for each in index["settings"]]
                if not all(design.can_join(designs[0]) for design in designs[1:]):
                    raise ValueError("its settings are not those of one study")
                self._format, self._owner = version, _checksum(fingerprint)
                return designs, fingerprint
        raise ValueError(f"{self._index} has format {version}, not {FORMAT}. Update jaxnn.")

    def read(self, designs: list[Design]) -> dict[Piece, Outcome]:
        """The pieces that are done."""
        done = {}
        for file in sorted(self.path.glob("*.npz")):
            if not (match := _PIECE.fullmatch(file.name)):
                continue
            setting, split, first = map(int, match.groups())
            design = designs[setting] if setting < len(designs) else None
            if design is None or split >= design.splits or first not in design.piece_starts:
                raise ValueError(f"{file} is no piece of the study in {self._index}. Move it away.")
            piece = design.piece(setting, split, first)
            try:
                done[piece] = self._load(file, design, piece)
            except ValueError as error:
                raise ValueError(f"{error} Delete it, and run the study again.") from error
        return done

    def write(self, piece: Piece, outcome: Outcome) -> None:
        """Keep a piece."""
        if self._read_only:
            return
        name = f"setting{piece.setting}-split{piece.split}-seed{piece.seeds.start}.npz"
        arrays: dict[str, Any] = outcome | ({} if self._format == 1 else {"owner": self._tag(name)})
        large = sum(array.nbytes for array in outcome.values()) > _MOST_COMPRESSED
        with written_whole(self.path / name) as file:
            (np.savez if large else np.savez_compressed)(file, **arrays)

    def _start(self, designs: list[Design], fingerprint: dict[str, str]) -> None:
        """Studies that start together sign a list, and the first name wins.

        Unlike a lock, a list outlasts a kill harmlessly, and needs no help from the file system.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        claims, name = self.path / ".claims", f"{self._owner}\n".encode()
        with claims.open("a+b", buffering=0) as file:
            file.write(name)
            file.seek(0)
            first = file.readline()
        if not self._index.exists():
            if first != name:
                raise ValueError(f"Another study has claimed {self.path}. Choose another folder.")
            self._write_index(designs, fingerprint)
        with contextlib.suppress(OSError):  # Another claimant has removed it, or has it open.
            claims.unlink()

    def _write_index(self, designs: list[Design], fingerprint: dict[str, str]) -> None:
        settings = [dataclasses.asdict(design) for design in designs]
        index = {"format": self._format, "fingerprint": fingerprint, "settings": settings}
        index |= {} if self._format == 1 else {"checksum": _checksum(index)}
        with written_whole(self._index) as file:
            file.write(json.dumps(index, indent=1, ensure_ascii=False).encode())

    def _tag(self, name: str) -> np.ndarray:
        return np.array(f"{self._owner} {name}")

    def _load(self, file: Path, design: Design, piece: Piece) -> Outcome:
        what = "a piece of this study"
        if not file.is_file():
            raise ValueError(f"{file} is not {what}.")
        limit = min(most_bytes(design, piece), _MOST_COMPRESSED + 100 * file.stat().st_size)
        with read_arrays(file, what, limit) as arrays:
            outcome = dict(arrays)
        owner = str(outcome.pop("owner", ""))
        if owner != ("" if self._format == 1 else str(self._tag(file.name))):
            raise ValueError(f"{file} belongs to another study, or was renamed.")
        with damage_named(file, what):
            check_outcome(design, piece, outcome)
        return outcome


def _terms(design: Design) -> tuple[str, float | None, float, bool]:
    return design.metric, design.margin, design.level, design.swept


def _checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
