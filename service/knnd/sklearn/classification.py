"""The classifiers."""

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import neighbors
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.multiclass import check_classification_targets

from knnd.errors import InvalidInputError
from knnd.learning import voting
from knnd.model.arrays import Array, Floats, Ints
from knnd.search.protocol import Neighbors
from knnd.sklearn import inputs
from knnd.sklearn.labels import numbered
from knnd.sklearn.predictor import Predictor
from knnd.sklearn.searches import ByCount, ByRadius


class _Classifier(Predictor):
    def fit(self, X: Any, y: Any) -> Self:  # type: ignore[override]
        """Index a copy of the rows of X, with a label or a row of labels in y for each."""
        inputs.check_parameters(self)
        rows, y = inputs.training_pairs(self, X, y)
        if y.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected. Please use y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
            y = y[:, 0]
        is_discrete = inputs.is_discrete(y)
        if not is_discrete:
            check_classification_targets(y)
        outputs = [numbered(y)] if y.ndim == 1 else list(map(numbered, y.T))
        if is_discrete and 2 * len(outputs[0][0]) > len(y):
            check_classification_targets(y)  # It warns of so many classes.
        self._index(rows)
        self._outputs, self.outputs_2d_ = outputs, y.ndim == 2
        self.classes_ = [classes for classes, _ in outputs] if self.outputs_2d_ else outputs[0][0]
        return self

    def predict(self, X: Any) -> Array:
        """The label of each row of X or, if X is None, of each fitted row from the others. Ties go to the lowest."""
        labels = self._labels(self._voters(X))
        return np.stack(labels, axis=1) if self.outputs_2d_ else labels[0]

    def predict_proba(self, X: Any) -> Floats | list[Floats]:
        """Each class's share of the vote, in the order of `classes_`. With several outputs, a list of those."""
        shares = self._shares(self._voters(X))
        return shares if self.outputs_2d_ else shares[0]

    def _labels(self, found: Neighbors) -> list[Array]:
        weights = self._weights_of(found)
        return [
            classes[voting.elect(found, weights, numbers[found.rows], len(classes), ties_to_lowest=True).winners[:, 0]]
            for classes, numbers in self._outputs
        ]

    def _shares(self, found: Neighbors) -> list[Floats]:
        weights = self._weights_of(found)
        return [voting.tally(found, weights, numbers[found.rows], len(classes)) for classes, numbers in self._outputs]

    def _target_columns(self) -> list[Array]:
        return [classes[numbers] for classes, numbers in self._outputs]


class KNeighborsClassifier(ByCount, _Classifier, neighbors.KNeighborsClassifier):
    """Predicts by a vote of the nearest rows. The parameters are those of its namesake in scikit-learn."""


class RadiusNeighborsClassifier(ByRadius, _Classifier, neighbors.RadiusNeighborsClassifier):
    """Predicts by a vote of the rows within a radius. The parameters are those of its namesake in scikit-learn."""

    def fit(self, X: Any, y: Any) -> Self:  # type: ignore[override]
        """Index a copy of the rows of X, with a label or a row of labels in y for each."""
        super().fit(X, y)
        self.outlier_label_: Any = None if self.outlier_label is None else self._outlier_labels(self.outlier_label)
        return self

    def _outlier_labels(self, given: Any) -> Any:
        """For each output, the label of a query with no row in reach."""
        if isinstance(given, str) and given == "most_frequent":
            return [classes[np.bincount(numbers).argmax()] for classes, numbers in self._outputs]
        labels: Any = [given] * len(self._outputs) if isinstance(given, str | Integral) else given
        if len(labels) != len(self._outputs):
            raise InvalidInputError(
                f"The length of outlier_label: {given} is inconsistent with the output length: {len(self._outputs)}"
            )
        for (classes, _), label in zip(self._outputs, labels, strict=True):
            if np.ndim(label):
                raise TypeError(f"The outlier_label of classes {classes} is supposed to be a scalar, got {label}.")
            if np.append(classes, label).dtype != classes.dtype:
                raise TypeError(f"The dtype of outlier_label {label} is inconsistent with classes {classes} in y.")
        return labels

    def _labels(self, found: Neighbors) -> list[Array]:
        outliers, labels = self._outliers(found), super()._labels(found)
        for output, column in enumerate(labels if len(outliers) else ()):
            column[outliers] = self.outlier_label_[output]
        return labels

    def _shares(self, found: Neighbors) -> list[Floats]:
        outliers, shares = self._outliers(found), super()._shares(found)
        for output, table in enumerate(shares if len(outliers) else ()):
            table[outliers] = self._outputs[output][0] == self.outlier_label_[output]
        return shares

    def _outliers(self, found: Neighbors) -> Ints:
        """The queries with no row in reach."""
        outliers = np.flatnonzero(np.diff(found.offsets) == 0)
        if not len(outliers):
            return outliers
        if self.outlier_label_ is None:
            raise InvalidInputError(
                f"No neighbors found for test samples {outliers!r}; use a larger radius, or set outlier_label."
            )
        for (classes, _), label in zip(self._outputs, self.outlier_label_, strict=True):
            if label not in classes:
                message = f"Outlier label {label} is not in training classes, so outliers get probabilities of 0."
                warnings.warn(message, stacklevel=4)
        return outliers
