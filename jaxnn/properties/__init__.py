"""Property-based checks of initializers: where they break, and why."""

from jaxnn.properties.assertions import assert_healthy, assert_sound
from jaxnn.properties.diagnosis import Diagnosis, diagnose
from jaxnn.properties.findings import Finding, Findings, FindingsMatrix
from jaxnn.properties.grid import pass_rates
from jaxnn.properties.rules import Result, contract, health_property
from jaxnn.properties.search import check_initializer, check_initializers
from jaxnn.properties.strategies import architectures, recurrent_networks, static_networks
from jaxnn.properties.theory import mean_field

__all__ = [
    "Diagnosis",
    "Finding",
    "Findings",
    "FindingsMatrix",
    "Result",
    "architectures",
    "assert_healthy",
    "assert_sound",
    "check_initializer",
    "check_initializers",
    "contract",
    "diagnose",
    "health_property",
    "mean_field",
    "pass_rates",
    "recurrent_networks",
    "static_networks",
]
