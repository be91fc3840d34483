"""Tables with gaps and categories, and the scikit-learn pipeline that models of them are compared with."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold, train_test_split
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

SCALERS = {"none": "passthrough", "standard": StandardScaler(), "minmax": MinMaxScaler()}


class Problem(NamedTuple):
    """A table, the column to predict, and how predictions are scored."""

    frame: pd.DataFrame
    label: str
    categorical: list[str]
    scoring: str

    def split(self, seed):
        """The rows to learn from, and the held-out ones."""
        return train_test_split(self.frame, test_size=0.3, random_state=seed)

    def features(self, rows):
        return rows.drop(columns=self.label)

    def records(self, rows):
        """The rows as a caller would send them, with null for a gap."""
        features = self.features(rows)
        return features.astype(object).where(features.notna(), None).to_dict("records")

    def predict(self, client, index, rows, **settings):
        if self.scoring == "r2":
            return client.regress_batch(index, records=self.records(rows), **settings)["values"]
        return np.array(client.classify_batch(index, records=self.records(rows), **settings)["labels"].tolist())

    def score(self, rows, predicted):
        return getattr(metrics, f"{self.scoring}_score")(rows[self.label], predicted)

    def import_options(self):
        categories = [word for name in self.categorical for word in ("--categorical", name)]
        return ["--label", self.label, *categories, "--missing", "impute"]

    def pipeline(self, k=5, weights="uniform", scale="none"):
        numbers = [name for name in self.features(self.frame) if name not in self.categorical]
        columns = make_column_transformer(
            (Pipeline([("impute", SimpleImputer(strategy="median")), ("scale", SCALERS[scale])]), numbers),
            (OneHotEncoder(handle_unknown="ignore", sparse_output=False), self.categorical),
        )
        model = KNeighborsRegressor if self.scoring == "r2" else KNeighborsClassifier
        return Pipeline([("columns", columns), ("model", model(k, weights=weights, algorithm="kd_tree"))])

    def grid_search(self, rows, ks, folds, jobs=1):
        grid = {
            "columns__pipeline__scale": list(SCALERS.values()),
            "model__n_neighbors": ks,
            "model__weights": ["uniform", "distance"],
        }
        split = KFold(folds, shuffle=True, random_state=0)
        search = GridSearchCV(self.pipeline(), grid, scoring=self.scoring, cv=split, n_jobs=jobs)
        return search.fit(self.features(rows), rows[self.label])


def penguins():
    return Problem(
        pd.read_csv(Path(__file__).with_name("data") / "penguins.csv"), "species", ["island", "sex"], "accuracy"
    )


def cars(count=1_200):
    """Made-up cars: whole-number prices from numbers, a boolean and categories, one of which is written as numbers."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "make": random.choice(["Škoda", "Fiat", "Alfa Romeo", "Volvo"], count),
            "year": random.integers(2005, 2025, count),
            "km": random.integers(0, 250_000, count),
            "fuel": random.choice(["petrol", "diesel", "electric"], count),
            "power": random.normal(110, 30, count).round(1),
            "automatic": random.random(count) < 0.4,
            "doors": random.choice([3, 4, 5], count),
        }
    )
    premium = 3_000 * (frame.make == "Volvo") + 5_000 * (frame.fuel == "electric") + 1_500 * frame.automatic
    price = 15_000 + 700 * (frame.year - 2005) - 0.04 * frame.km + 80 * frame.power + premium
    frame["price"] = (price + random.normal(0, 1_000, count)).astype(int)
    return Problem(_with_gaps(frame, ["power", "fuel"], random), "price", ["make", "fuel", "doors"], "r2")


def payments(count=4_000):
    """Made-up payments, of which 3% are frauds."""
    random = np.random.default_rng(0)
    fraud = random.permutation(count) < 0.03 * count
    frame = pd.DataFrame(
        {
            "amount": random.normal(200 + 90 * fraud, 50).round(2),
            "distance": random.normal(20 + 9 * fraud, 5).round(3),
            "age": random.normal(45, 12, count).round(1),
            "channel": np.where(random.random(count) < 0.3 + 0.4 * fraud, "web", "shop"),
            "fraud": fraud.astype(int),
        }
    )
    return Problem(_with_gaps(frame, ["age", "channel"], random), "fraud", ["channel"], "balanced_accuracy")


def _with_gaps(frame, columns, random):
    return frame.assign(**{name: frame[name].mask(random.random(len(frame)) < 0.05) for name in columns})


PROBLEMS = {"penguins": penguins, "cars": cars, "payments": payments}
