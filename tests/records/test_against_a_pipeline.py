"""Predictions from records equal those of a scikit-learn pipeline with the same settings."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

import knnd

NUMBERS, CATEGORICAL = ["length", "mass", "tame"], ["island", "legs"]
SCALERS = {"none": "passthrough", "standard": StandardScaler(), "minmax": MinMaxScaler()}


def table(rows, islands, seed):
    """`length` has no gaps, so that no two distances tie."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "island": rng.choice([*islands, None], rows),
            "length": rng.normal(4, 1, rows),
            "legs": rng.choice([2, 4, 6], rows),
            "mass": np.where(rng.random(rows) < 0.2, np.nan, rng.lognormal(1, 1, rows)),
            "tame": rng.random(rows) < 0.3,
        }
    )
    return frame, frame["length"].to_numpy() + frame["legs"].to_numpy() + rng.normal(0, 1, rows)


def pipeline(scale, model):
    numbers = make_pipeline(SimpleImputer(strategy="median"), SCALERS[scale])
    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((numbers, NUMBERS), (categories, CATEGORICAL)), model)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("scale", SCALERS)
def test_predictions_are_equal(scale, metric):
    (known, values), (asked, _) = table(400, "abc", 0), table(150, "abcd", 1)
    labels, peer = (values // 3).astype(int), {"n_neighbors": 7, "weights": "distance", "metric": metric}
    with knnd.open() as client:
        options = {"features": list(known), "categorical": CATEGORICAL, "missing": "impute"}
        client.create("table", 5, metric=metric, k=7, weights="distance", **options)
        client.write("table", known, labels=labels, metadata=[{"value": value} for value in values])
        client.configure("table", scale=scale)
        votes = client.classify_batch("table", asked, include=["probabilities"])
        means = client.regress_batch("table", asked, target="value")["values"]
        singly = [client.regress("table", record, target="value")["value"] for record in asked.to_dict("records")]
    classifier = pipeline(scale, KNeighborsClassifier(**peer)).fit(known, labels)
    np.testing.assert_allclose(votes["probabilities"], classifier.predict_proba(asked), atol=1e-9)
    np.testing.assert_allclose(means, pipeline(scale, KNeighborsRegressor(**peer)).fit(known, values).predict(asked))
    assert singly == means.tolist()


def test_categories_that_come_later_count_like_any_other():
    (first, _), (later, _), (asked, _) = table(100, "ab", 0), table(100, "abcdefghij", 1), table(50, "aejz", 2)
    known = pd.concat([first, later], ignore_index=True)
    with knnd.open() as client:
        client.create("table", 5, features=list(known), categorical=CATEGORICAL, missing="impute")
        client.write("table", first)
        for start in range(0, 100, 4):
            client.write("table", later[start : start + 4])
        client.configure("table", missing="impute", scale="standard")
        found = client.query_batch("table", asked, k=5)
    peer = pipeline("standard", KNeighborsRegressor(5)).fit(known, np.zeros(200))
    distances, rows = peer[-1].kneighbors(peer[0].transform(asked))
    np.testing.assert_allclose(found["distances"], distances)
    assert found["ids"].tolist() == rows.tolist()
