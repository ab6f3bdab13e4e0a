"""What every picture starts from."""

import matplotlib.pyplot as plt
from matplotlib.axes import Axes


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    """The caller's axes, or those of a new figure of `size` inches."""
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def plain(name: object) -> str:
    """A caller's name as a label that matplotlib neither reads as mathematics nor hides."""
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
