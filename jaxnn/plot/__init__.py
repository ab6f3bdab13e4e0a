"""Pictures, drawn with matplotlib. Each function takes an optional `ax` and returns the axes."""

from jaxnn.plot.fits import *  # noqa: F403
from jaxnn.plot.health import *  # noqa: F403
from jaxnn.plot.study import *  # noqa: F403

# isort: split
from jaxnn.plot.boundaries import decision_boundary as decision_boundary

# This one takes runs too, and hands a report on to the study's.
from jaxnn.plot.curves import learning_curves as learning_curves  # type: ignore[assignment]
from jaxnn.plot.curves import time_response as time_response
from jaxnn.plot.curves import transfer_functions as transfer_functions
from jaxnn.plot.neurons import network as network
from jaxnn.plot.weights import hinton as hinton
