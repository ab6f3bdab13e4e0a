"""The examples in the docstrings take the usual imports for granted."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxnn


@pytest.fixture(autouse=True)
def _usual_imports(doctest_namespace):
    doctest_namespace.update(jax=jax, jnp=jnp, np=np, optax=optax, jaxnn=jaxnn)
