"""A model of labels."""

from typing import Any

import numpy as np

from jaxnn.models.model import Model
from jaxnn.networks.layers import Activation
from jaxnn.networks.network import Network


class Classifier(Model):
    """What `fit_classifier` returns. `net` gives logits, and `model(x)` probabilities."""

    @property
    def classes(self) -> np.ndarray:
        """The labels, in the order of the columns of `predict_proba`."""
        labels = self._output_labels()
        # NumPy would unpack a tuple, cut an enum's text short, or round a large number.
        plain = all(type(label) in np.ScalarType for label in labels)
        if plain and np.array(labels).tolist() == labels:
            return np.array(labels)
        return np.fromiter(labels, object)

    def predict(self, x: Any) -> np.ndarray:
        """The most probable label for each row."""
        return self.classes[np.argmax(super().predict(x), axis=-1)]

    def predict_proba(self, x: Any) -> np.ndarray:
        """The probability of each class, (rows, classes), calibrated on held-out rows."""
        return _softmax(super().predict(x))

    def predict_members(self, x: Any) -> np.ndarray:
        """Each member's probabilities, (members, rows, classes)."""
        return _softmax(super().predict_members(x))

    def _after_network(self) -> list[Network | None]:
        return [self.output_scaling, Activation(self.net.out_size, "softmax")]


def _softmax(logits: np.ndarray) -> np.ndarray:
    from scipy.special import softmax

    return softmax(logits.T.copy(), axis=0).T  # NumPy is slow to reduce a short last axis.
