"""Why training stopped."""

from enum import StrEnum


class Status(StrEnum):
    """A stop reason. It equals its own name in lower case, such as "early_stop"."""

    RUNNING = "running"
    EPOCH_LIMIT = "epoch_limit"
    GOAL = "goal"
    EARLY_STOP = "early_stop"
    CONVERGED = "converged"
    DIVERGED = "diverged"
    INTERRUPTED = "interrupted"

    @property
    def code(self) -> int:
        """The number that stands for it in compiled code: its place in this list."""
        return _CODES[self]

    @property
    def reason(self) -> str:
        """The same in words, with advice."""
        return _REASONS[self]


_CODES = {status: code for code, status in enumerate(Status)}
_REASONS = {
    Status.RUNNING: "it has not stopped",
    Status.EPOCH_LIMIT: "it reached the epoch limit and did not converge",
    Status.GOAL: "the loss reached the goal",
    Status.EARLY_STOP: "the validation loss stopped improving",
    Status.CONVERGED: "it converged: no further step improves the fit",
    Status.DIVERGED: (
        "the loss, a weight or a derivative was not finite; lower the learning rate or scale the "
        "data"
    ),
    Status.INTERRUPTED: "it was interrupted; resume() goes on",
}
