"""scikit-learn's neighbour estimators on knnd's search. See docs/sklearn.md.

Each extends its namesake, from which it has its parameters, its tags and whatever is built on the methods here.
"""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ModuleNotFoundError('knnd.sklearn needs scikit-learn: pip install "knnd[sklearn]"', name="sklearn")

from knnd.sklearn.classification import KNeighborsClassifier, RadiusNeighborsClassifier
from knnd.sklearn.outliers import LocalOutlierFactor
from knnd.sklearn.regression import KNeighborsRegressor, RadiusNeighborsRegressor
from knnd.sklearn.unsupervised import KNeighborsTransformer, NearestNeighbors, RadiusNeighborsTransformer

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
]
