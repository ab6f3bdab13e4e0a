"""What a saved design and a saved piece must hold. Nothing from a file is used unchecked."""

import dataclasses
import math
from typing import Any, get_args, get_origin

import numpy as np

from jaxnn.comparison.outcomes import MAX_ARMS, MAX_RUNS, Design, Outcome, Piece
from jaxnn.comparison.statistics import check_level


def read_design(saved: dict[str, Any]) -> Design:
    """The design, if a study could have had it."""
    design = Design(**saved)
    for field in dataclasses.fields(design):
        if not _is(saved[field.name], field.type):
            raise ValueError(f"{field.name} is {saved[field.name]!r}")
    check_level(design.level)
    rules = {
        "arms": 2 <= len(set(design.arms)) == len(design.arms) == len(design.scales) <= MAX_ARMS,
        "runs": min(design.splits, design.seeds) > 0 and design.runs <= MAX_RUNS,
        "epochs": 0 < design.epochs < 2**32,
        "metrics": design.metric in design.metrics,
        "descriptions": design.about.keys() >= {"data", "network", "loss", "trainer"},
        "margin and overlap": min(design.margin or 0, design.overlap) >= 0,
    }
    if broken := [name for name, holds in rules.items() if not holds]:
        raise ValueError(f"no study has such {broken[0]}")
    return design


def most_bytes(design: Design, piece: Piece) -> int:
    """The most that the piece can unpack to, with room for each array's header and for text."""
    arrays = _arrays(design, piece).values()
    return sum(1024 + math.prod(shape) * (256 if kinds == "U" else 8) for shape, kinds in arrays)


def check_outcome(design: Design, piece: Piece, outcome: Outcome) -> None:
    """Refuse arrays that are not those of this piece."""
    wanted = _arrays(design, piece)
    if odd := wanted.keys() ^ outcome.keys():
        raise ValueError(f"it does not agree with study.json on having {min(odd)}")
    for name, (shape, kinds) in wanted.items():
        if (array := outcome[name]).shape != shape or array.dtype.kind not in kinds:
            raise ValueError(f"{name} is {array.dtype}{array.shape}, and study.json has {shape}")
        if name in design.metrics and not np.isfinite(array).all():
            raise ValueError(f"{name} is not finite")


def _arrays(design: Design, piece: Piece) -> dict[str, tuple[tuple[int, ...], str]]:
    """The shape of each array, and the kinds of dtype that it may have."""
    runs = len(design.arms), max(1, len(design.rates)), len(piece.seeds)
    losses = ["loss", "validation_loss"] if design.held_out else ["loss"]
    scores = [*losses, *design.metrics, *(f"constant_{name}" for name in design.metrics)]
    kinds = dict.fromkeys(scores, "f") | {"status": "U", "epochs": "iu", "best_epoch": "iu"}
    kinds |= {} if design.goal is None else {"reached": "b"}
    curves = {f"{name}_curve": ((*runs, len(design.curve_epochs)), "f") for name in losses}
    return {**{name: (runs, kind) for name, kind in kinds.items()}, **curves}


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
