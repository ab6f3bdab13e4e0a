"""Pictures, drawn with matplotlib. Each function takes an optional `ax` and returns the axes."""

from jaxnn.plot.fits import *  # noqa: F403
from jaxnn.plot.health import *  # noqa: F403
from jaxnn.plot.study import *  # noqa: F403
