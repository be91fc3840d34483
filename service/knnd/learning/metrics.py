"""The measures that `scoring` names, as scikit-learn defines them. Each gives a score for every k."""

import numpy as np

from knnd.errors import InvalidInputError
from knnd.model.arrays import Floats, Ints
from knnd.model.predictions import Scoring
from knnd.resources import cancellation

_WORST_SCORE = 1e300  # In magnitude. JSON has no infinity.
_SHARE_DECIMALS = 12  # Shares that differ only by rounding are tied.


def merit(scoring: Scoring) -> int:
    """What a score is multiplied by so that more is better."""
    return -1 if scoring in ("mae", "rmse") else 1


def of_winners(scoring: Scoring, truth: Ints, winners: Ints, class_count: int) -> Floats:
    """Accuracy, balanced accuracy or macro F1, from winners[point, k]."""
    are_right = winners == truth[:, None]
    if scoring == "accuracy":
        return np.asarray(are_right.sum(axis=0) / len(truth))
    actual, scores = np.bincount(truth, minlength=class_count), []
    for predicted, is_right in zip(winners.T, are_right.T, strict=True):
        cancellation.check()
        hits = np.bincount(truth, is_right, class_count)
        chances = (actual + np.bincount(predicted, minlength=class_count)) / 2 if scoring == "f1" else actual
        scores.append((hits[chances > 0] / chances[chances > 0]).mean())
    return np.array(scores)


def roc_auc(truth: Ints, shares: Floats) -> Floats:
    """The mean, over the classes that occur, of the area for one against the rest, from shares[point, k, class]."""
    present = np.unique(truth)
    if len(present) < 2:
        raise InvalidInputError(
            "scoring roc_auc needs two classes among the points of each fold; ask for stratified folds, or for fewer"
        )
    if shares.shape[2] == 2:  # Both have the same area.
        present = present[1:]
    columns = range(shares.shape[1])
    areas = [[_area(truth == label, shares[:, column, label]) for column in columns] for label in present]
    return np.asarray(np.mean(areas, axis=0))


def _area(is_member: Ints, shares: Floats) -> float:
    """The chance that a member has a greater share than another point; a tie counts half."""
    cancellation.check()
    shares = shares.round(_SHARE_DECIMALS)
    members, others = np.sort(shares[is_member]), np.sort(shares[~is_member])
    beaten = others.searchsorted(members, "left").sum() + others.searchsorted(members, "right").sum()
    return float(beaten / (2 * len(members) * len(others)))


def loss(scoring: Scoring, errors: Floats) -> Floats:
    """What errors[point, k] add to a regression's loss."""
    return np.asarray(np.abs(errors).sum(axis=0) if scoring == "mae" else np.einsum("ij,ij->j", errors, errors))


def of_loss(scoring: Scoring, losses: Floats, truth: Floats, unit: float) -> Floats:
    """R squared, or the mean absolute or root mean squared error. The errors and `truth` are in `unit`s."""
    if scoring != "r2":
        error = losses / len(truth) if scoring == "mae" else np.sqrt(losses / len(truth))
        return np.asarray(np.minimum(error, _WORST_SCORE / unit) * unit)
    spread = truth.var() * len(truth)
    if truth.min() == truth.max() or not spread:
        return np.isclose(losses, 0, atol=1e-24).astype(float)  # As in scikit-learn: 1 if perfect, else 0.
    return np.asarray(1 - losses / np.maximum(spread, losses / _WORST_SCORE))
