"""Every scoring, under every way of splitting, equals scikit-learn's."""

import numpy as np
import pytest
from sklearn import datasets, metrics
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.utils.class_weight import compute_class_weight

from knnd.learning import evaluation, splits

OF_CLASSES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced_accuracy",
    "f1": "f1_macro",
    "roc_auc": "roc_auc_ovr",
}
OF_NUMBERS = {"r2": "r2", "mae": "neg_mean_absolute_error", "rmse": "neg_root_mean_squared_error"}
GROUPS = np.random.default_rng(0).integers(0, 40, 300)
SPLITS = {
    "plain": ({}, KFold),
    "stratified": ({"stratified": True}, StratifiedKFold),
    "grouped": ({"group": "site"}, GroupKFold),
}


class Balanced(KNeighborsClassifier):
    """scikit-learn's classifier has no class weights, so they are applied to its probabilities."""

    def fit(self, vectors, labels):
        self.factors_ = compute_class_weight("balanced", classes=np.unique(labels), y=labels)
        return super().fit(vectors, labels)

    def predict_proba(self, vectors):
        support = super().predict_proba(vectors) * self.factors_
        return (support / support.sum(axis=1, keepdims=True)).round(12)

    def predict(self, vectors):
        return self.classes_[self.predict_proba(vectors).argmax(axis=1)]


def classes(count):
    shares = {2: [0.83], 3: [0.6, 0.27]}[count]
    vectors, numbers = datasets.make_classification(
        300, 5, n_informative=3, n_classes=count, weights=shares, flip_y=0.1, random_state=1
    )
    return vectors, np.array(["m", "z", "a"])[numbers]


def by_folds(peer, vectors, targets, split, scorer):
    folds = SPLITS[split][1](3, shuffle=True, random_state=7).split(
        vectors, targets, GROUPS if split == "grouped" else None
    )
    return cross_val_score(peer, vectors, targets, cv=folds, scoring=scorer).mean()


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("scoring", OF_CLASSES)
@pytest.mark.parametrize("count", [2, 3])
def test_classes(filled, monkeypatch, count, scoring, split):
    monkeypatch.setattr(evaluation, "_NEIGHBORS_PER_SEARCH", 500)
    vectors, labels = classes(count)
    weights = ["uniform", "distance"] if count == 2 or scoring == "roc_auc" else ["distance"]  # No tied votes.
    grid = {"k": [1, 7], "weights": weights, "class_weight": ["none", "balanced"], "scale": ["none"]}
    answer = filled(vectors, labels, site=GROUPS).evaluate(scoring=scoring, folds=3, seed=7, **grid, **SPLITS[split][0])
    assert len(answer["results"]) == 4 * len(weights)
    for each in answer["results"]:
        model = Balanced if each["class_weight"] == "balanced" else KNeighborsClassifier
        peer = model(each["k"], weights=each["weights"])
        assert each["score"] == pytest.approx(by_folds(peer, vectors, labels, split, OF_CLASSES[scoring])), each
    assert answer["best"] == max(answer["results"], key=lambda each: each["score"])
    assert answer["baseline"] == pytest.approx(by_folds(DummyClassifier(), vectors, labels, split, OF_CLASSES[scoring]))


@pytest.mark.parametrize("scoring", OF_NUMBERS)
@pytest.mark.parametrize("target", ["a", ["a", "b"]], ids=["one", "two"])
def test_numbers(filled, scoring, target):
    vectors, both = datasets.make_regression(300, 3, n_targets=2, noise=20, random_state=0)
    both *= [1, 1000]
    values, sign = both[:, 0] if target == "a" else both, 1 if scoring == "r2" else -1
    index = filled(vectors, a=both[:, 0], b=both[:, 1], site=GROUPS)
    grid = {"target": target, "scoring": scoring, "k": [1, 7], "scale": ["none"]}
    for split in ("plain", "grouped"):
        answer = index.evaluate(folds=3, seed=7, **grid, **SPLITS[split][0])
        for each in answer["results"]:
            peer = KNeighborsRegressor(each["k"], weights=each["weights"])
            assert sign * each["score"] == pytest.approx(by_folds(peer, vectors, values, split, OF_NUMBERS[scoring]))
        assert answer["best"] == max(answer["results"], key=lambda each: sign * each["score"])
    asked, truth, scorer = vectors[:50] + 0.3, values[:50], metrics.get_scorer(OF_NUMBERS[scoring])
    answer = index.evaluate(vectors=asked, labels=truth, **grid)
    peer = KNeighborsRegressor(answer["best"]["k"], weights=answer["best"]["weights"]).fit(vectors, values)
    assert sign * answer["best"]["score"] == pytest.approx(scorer(peer, asked, truth))
    assert sign * answer["baseline"] == pytest.approx(scorer(DummyRegressor().fit(vectors, values), asked, truth))
    assert (answer["target"], answer["scoring"], answer["per_class"]) == (target, scoring, None)


def test_each_class(filled):
    known, asked, labels, truth = train_test_split(*classes(3), random_state=0)
    answer = filled(known, labels).evaluate(vectors=asked, labels=truth, k=[9], weights=["distance"], scale=["none"])
    predicted = KNeighborsClassifier(9, weights="distance").fit(known, labels).predict(asked)
    precision, recall, _, count = metrics.precision_recall_fscore_support(truth, predicted)
    assert [tuple(each.values()) for each in answer["per_class"]] == list(
        zip("amz", count, precision, recall, strict=True)
    )


def test_leaving_groups_out(filled):
    """The groups are large, small and single, so that some are hidden and some are searched past."""
    random = np.random.default_rng(0)
    groups = random.permutation(np.repeat(np.arange(26), [90, 40, 30, 9, 5, 2, *[1] * 20]))
    vectors, values = random.random((26, 2))[groups] + random.normal(0, 0.01, (196, 2)), random.random(196)
    named = [int(group) if group < 16 else None for group in groups]
    answer = filled(vectors, values, site=named).evaluate(group="site", k=[1, 12], scale=["none"])
    for each in answer["results"]:
        peer, predicted = KNeighborsRegressor(each["k"], weights=each["weights"]), np.empty(196)
        for own in groups == np.arange(26)[:, None]:
            predicted[own] = peer.fit(vectors[~own], values[~own]).predict(vectors[own])
        assert each["score"] == pytest.approx(metrics.r2_score(values, predicted))
    assert answer["method"] == "leave-one-group-out"
    assert any(note.startswith("10 of the points have no group") for note in answer["notes"])


def test_stratified_folds_keep_groups_whole():
    groups = np.repeat(np.arange(100), 4)
    labels = (groups % 10 == 0).astype(int)
    folds = splits.k_folds(400, 5, groups, labels, 400, 0)
    assert [(len(fold.scored), labels[fold.scored].sum()) for fold in folds] == [(80, 8)] * 5
    assert sorted(group for fold in folds for group in set(groups[fold.scored])) == list(range(100))


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_balanced_votes(filled, weights):
    known, asked, labels, _ = train_test_split(*classes(3), random_state=0)
    index, peer = filled(known, labels), Balanced(9, weights=weights).fit(known, labels)
    plain = index.classify_batch(asked, k=9, weights=weights)["labels"].tolist()
    index.configure(k=9, weights=weights, class_weight="balanced")
    batch = index.classify_batch(asked, include=["probabilities"])
    np.testing.assert_allclose(batch["probabilities"], peer.predict_proba(asked), atol=1e-9)
    np.testing.assert_allclose(batch["confidence"], peer.predict_proba(asked).max(axis=1))
    assert batch["labels"].tolist() == peer.predict(asked).tolist() != plain
    assert index.classify_batch(asked)["labels"].tolist() == batch["labels"].tolist()
    assert index.classify_batch(asked, class_weight="none")["labels"].tolist() == plain
    for vector, row in zip(asked, batch["probabilities"], strict=True):
        shares = [each["probability"] for each in index.classify(vector)["probabilities"]]
        assert shares == pytest.approx(sorted(row[row > 0], reverse=True))
