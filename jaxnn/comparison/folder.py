"""A study on disk: study.json, and a NumPy file for each finished piece.

A file gets its name only once it is whole, so a kill at any moment leaves a folder that resumes.
"""

import dataclasses
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from jaxnn.comparison.outcomes import Design, Outcome, Piece, pieces
from jaxnn.files import written_whole

FORMAT = 1


class Folder:
    """The folder of one study. With `read_only`, the writing is left to another process."""

    def __init__(self, path: str | os.PathLike[str], read_only: bool = False) -> None:
        self.path, self._read_only = Path(path).expanduser(), read_only
        self._index = self.path / "study.json"

    def claim(self, designs: list[Design], fingerprint: dict[str, str]) -> None:
        """Start a study here, unless it has been started. Refuse to touch any other."""
        # Asked first, because another process may start the study between the two questions.
        occupied = self.path.exists() and (
            self.path.is_file() or any(not f.name.startswith(".") for f in self.path.iterdir())
        )
        if self._index.exists():
            found = self.read_index()[1]
            if differing := [name for name in fingerprint if found.get(name) != fingerprint[name]]:
                raise ValueError(
                    f"{self.path} holds a study that differs in: {'; '.join(differing)}. It was "
                    "left as it is. Choose another folder, or read it with jaxnn.load_study."
                )
            return
        if occupied:
            raise ValueError(f"{self.path} holds something else. Choose a new or empty folder.")
        if self._read_only:
            return
        self.path.mkdir(parents=True, exist_ok=True)
        settings = [dataclasses.asdict(design) for design in designs]
        index = {"format": FORMAT, "fingerprint": fingerprint, "settings": settings}
        with written_whole(self._index) as file:
            file.write(json.dumps(index, indent=1, ensure_ascii=False).encode())

    def read_index(self) -> tuple[list[Design], dict[str, str]]:
        """The study's designs and its fingerprint."""
        if not self._index.is_file():
            raise FileNotFoundError(
                f"{self.path} has no study.json. Pass a folder from checkpoint= or report.save."
            )
        try:
            index = json.loads(self._index.read_bytes())
            if (version := index["format"]) == FORMAT:
                return [Design(**each) for each in index["settings"]], index["fingerprint"]
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{self._index} is no study's file. Choose another folder.") from error
        raise ValueError(f"{self._index} has format {version}, not {FORMAT}. Update jaxnn.")

    def read(self, designs: list[Design]) -> dict[Piece, Outcome]:
        """The pieces that are done."""
        return {p: _load(self._file(p)) for p in pieces(designs) if self._file(p).exists()}

    def write(self, piece: Piece, outcome: Outcome) -> None:
        """Keep a piece."""
        if self._read_only:
            return
        arrays: dict[str, Any] = outcome
        with written_whole(self._file(piece)) as file:
            np.savez_compressed(file, **arrays)

    def _file(self, piece: Piece) -> Path:
        return self.path / f"setting{piece.setting}-split{piece.split}-seed{piece.seeds.start}.npz"


def _load(path: Path) -> Outcome:
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return dict(arrays)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is damaged. Delete it, and run the study again.") from error
