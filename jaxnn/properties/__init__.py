"""Property-based checks of initializers: where they break, and why."""

from jaxnn.properties.assertions import assert_healthy, assert_sound
from jaxnn.properties.diagnosis import Diagnosis
from jaxnn.properties.findings import Finding, Findings, FindingsMatrix
from jaxnn.properties.grid import pass_rates
from jaxnn.properties.rules import Result, contract, health_property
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
    "contract",
    "health_property",
    "mean_field",
    "pass_rates",
    "recurrent_networks",
    "static_networks",
]
