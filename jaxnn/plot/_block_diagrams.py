"""Block diagrams. Each part is laid out around a wire at height 0, and then moved into place."""

import itertools
from dataclasses import dataclass, field

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch, Rectangle

from jaxnn.networks._simulator import Simulator
from jaxnn.networks.combinators import Branch, Feedback, in_series, lanes
from jaxnn.networks.network import Network
from jaxnn.plot._start import axes_or_new, plain

MAX_BLOCKS = 200
_GAP = 0.4
_LETTER = 0.075  # Inches for a letter of 9 points.


@dataclass
class _Sketch:
    """A part that runs from 0 to `width`. Points are complex numbers, in inches."""

    width: float = 0.0
    top: float = 0.15
    bottom: float = -0.15
    boxes: list[tuple[complex, complex, str]] = field(default_factory=list)
    wires: list[tuple[np.ndarray, bool]] = field(default_factory=list)
    entry: complex = _GAP / 4  # Where a fed-back signal comes in.

    def add(self, part: "_Sketch", at: complex) -> None:
        self.boxes += [(corner + at, size, text) for corner, size, text in part.boxes]
        self.wires += [(points + at, arrow) for points, arrow in part.wires]
        self.width = max(self.width, at.real + part.width)
        self.top = max(self.top, at.imag + part.top)
        self.bottom = min(self.bottom, at.imag + part.bottom)

    def wire(self, *points: complex, arrow: bool = False) -> None:
        self.wires.append((np.array(points, complex), arrow))


def draw_blocks(net: Network, ax: Axes | None) -> Axes:
    """Draw `net` as boxes and wires."""
    if (count := len(list(net.primitives()))) > MAX_BLOCKS:
        raise ValueError(f"{count:,} blocks pass the limit of {MAX_BLOCKS}. Draw a part of them.")
    sketch = _series(in_series(net))
    width, height = sketch.width + _GAP + 0.1, sketch.top - sketch.bottom + 0.2
    sketch.wire(sketch.width, sketch.width + _GAP, arrow=True)
    ax = axes_or_new(ax, (min(width, 24) + 0.1, min(height, 24) + 0.1))
    scale = min(1.2, ax.bbox.width / ax.figure.dpi / width, ax.bbox.height / ax.figure.dpi / height)
    for corner, size, text in sketch.boxes:
        ax.add_patch(Rectangle((corner.real, corner.imag), size.real, size.imag, fc="0.95", ec="k"))
        middle = corner + size / 2
        ax.text(middle.real, middle.imag, plain(text), size=9 * scale, ha="center", va="center")
    for points, arrow in sketch.wires:
        ax.plot(points.real, points.imag, "k", linewidth=0.9, zorder=0)
        if arrow:
            start, end = ((point.real, point.imag) for point in points[-2:])
            head = FancyArrowPatch(start, end, arrowstyle="-|>", mutation_scale=10 * scale)
            head.set(color="k", linewidth=0.5)
            head.shrinkB = 0
            ax.add_patch(head)
    ax.set(xlim=(0, width), ylim=(sketch.bottom - 0.1, sketch.top + 0.1), aspect="equal")
    ax.set_axis_off()
    return ax


def _box(text: str) -> _Sketch:
    lines = text.splitlines()
    width, half = _LETTER * max(map(len, lines)) + 0.2, 0.085 * len(lines) + 0.07
    sketch = _Sketch(_GAP + width, half, -half, [(_GAP - half * 1j, width + 2j * half, text)])
    sketch.wire(0, _GAP, arrow=True)
    return sketch


def _series(blocks: list[Network]) -> _Sketch:
    sketch = _Sketch()
    for block in blocks:
        if isinstance(block, Feedback):
            part = _loop(block)
        elif isinstance(block, Branch):
            part = _parallel(block)
        elif isinstance(block, Simulator):
            part = _series(in_series(block.blocks[0]))
            part.add(_box("median"), part.width)
        else:
            part = _box(_caption(block))
        sketch.add(part, sketch.width)
    return sketch


def _caption(block: Network) -> str:
    kind, _, details = block.outline()[0].replace("->", "→").partition(" ")
    size, _, rest = details.partition(", ")
    rest = rest if len(rest) <= 24 else rest[:21] + "..."
    return "\n".join(filter(None, [kind, size, rest]))


def _parallel(branch: Branch, loop: Feedback | None = None) -> _Sketch:
    """With `loop`, the first path takes the input, and the second is left open for the loop."""
    paths = []
    for label, blocks in lanes(branch, loop):
        path = _box(label) if label.startswith("x[") else _Sketch()
        path.add(_series(blocks), path.width)
        paths.append(path)
    heights = -np.cumsum([0, *(b.top - a.bottom + 0.15 for a, b in itertools.pairwise(paths))])
    heights -= 0 if loop else heights[-1] / 2
    sketch, start = _Sketch(), _GAP / 2
    end = start + max(path.width for path in paths) + _GAP / 2
    for path, height in zip(paths, 1j * heights, strict=True):
        sketch.add(path, start + height)
        if not (loop and height):
            sketch.wire(0, start, start + height)
        sketch.wire(start + path.width + height, end + height, end)
    sketch.add(_box("+" if branch.merge == "sum" else "join"), end)
    sketch.entry = start + 1j * heights[-1]
    return sketch


def _loop(loop: Feedback) -> _Sketch:
    blocks = in_series(loop.blocks[0])
    first, sketch = blocks[0], _Sketch()
    labels = [label for label, _ in lanes(first, loop)] if isinstance(first, Branch) else []
    if isinstance(first, Branch) and labels == ["input", "fed-back output"]:
        sketch, blocks = _parallel(first, loop), blocks[1:]
    elif loop.in_size:
        sketch = _box("join")
        sketch.entry = (_GAP + sketch.width) / 2 + 1j * sketch.bottom
    else:
        sketch.width = _GAP / 4  # No wire comes in from outside.
    sketch.add(_series(blocks), sketch.width)
    end, below = sketch.width + _GAP / 2, 1j * (sketch.bottom - 0.2)
    sketch.wire(sketch.width, end, end + below, sketch.entry.real + below, sketch.entry, arrow=True)
    sketch.width, sketch.bottom = end, below.imag
    return sketch
