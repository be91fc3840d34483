"""`knnd evaluate`."""

from typing import TYPE_CHECKING, Any, Unpack, cast

from knnd.cli import fields, output
from knnd.cli.options import Name
from knnd.cli.output import counted, print_table
from knnd.cli.session import DEFAULT_SESSION, Session

if TYPE_CHECKING:
    from knnd.client.types import ClassScore, Confusion, Evaluation, Score

_MOST_CLASSES_SHOWN = 20
_MEASURES = {"r2": "R squared", "balanced_accuracy": "balanced accuracy", "roc_auc": "ROC AUC"}


def evaluate(name: Name, /, *, session: Session = DEFAULT_SESSION, **options: Unpack[fields.Evaluate]) -> None:
    """Find the best k, weighting and scale by cross-validation."""
    with output.progress_bar("Evaluating"):
        result = session.client().evaluate(name, **cast("Any", options))
    if session.json:
        output.print_json(result)
    else:
        _report(result, name)


def _report(result: "Evaluation", name: str) -> None:
    measure, best = _MEASURES.get(result["scoring"], result["scoring"]), result["best"]
    _print_leaders(result, measure)
    if (confusion := result["confusion"]) and len(confusion["labels"]) <= _MOST_CLASSES_SHOWN:
        _print_confusion(confusion, result["per_class"] or [])
    if targets := result["per_target"]:
        rows = [[each["target"], f"{each['score']:.4f}", f"{each['baseline']:.4f}"] for each in targets]
        print()
        print_table([["target", measure, "baseline"], *rows], right=(1, 2))
    balanced = ", balanced classes" if best.get("class_weight") == "balanced" else ""
    print(f"\nBest: k = {best['k']}, {best['weights']} weights{balanced}, scale {_scale(best)}", end="")
    print(f"; {measure} {best['score']:.4f} on {counted(result['evaluated'], 'point')} ({result['method']}).")
    target, guess = result["target"], "mean" if result["task"] == "regress" else "commonest class"
    targets_named = output.abridged([target] if isinstance(target, str) else target)
    print(f"Always predicting the {guess} of {targets_named} scores {result['baseline']:.4f}.")
    if result["duplicates"]:
        print(f"{result['duplicates']:,} of the points have an identical twin, which flatters the score.")
    output.print_notes(result["notes"])
    print(f"Saved as the settings of {name}." if result["applied"] else "Add --apply to save it.")


def _print_leaders(result: "Evaluation", measure: str) -> None:
    """The best k of each other combination, the best of all first."""
    best, leaders = result["best"], dict[tuple[str, ...], "Score"]()
    for each in sorted(result["results"], key=lambda each: abs(each["score"] - best["score"])):
        leaders.setdefault((str(each["scale"]), each["weights"], each.get("class_weight", "")), each)
    rows: list[list[Any]] = [["scale", "weights", "class weight", "best k", measure]]
    for each in leaders.values():
        rows.append([_scale(each), each["weights"], each.get("class_weight"), each["k"], f"{each['score']:.4f}"])
    if "class_weight" not in best:
        rows = [row[:2] + row[3:] for row in rows]
    print_table(rows, right=range(len(rows[0]))[-2:])


def _scale(score: "Score") -> str:
    return score["scale"] if isinstance(score["scale"], str) else output.abridged(score["scale"])


def _print_confusion(confusion: "Confusion", classes: list["ClassScore"]) -> None:
    rows = [
        [each["label"], *counts, f"{each['precision']:.3f}", f"{each['recall']:.3f}"]
        for each, counts in zip(classes, confusion["matrix"], strict=True)
    ]
    heading = ["true \\ predicted", *confusion["labels"], "precision", "recall"]
    print()
    print_table([heading, *rows], right=range(1, len(heading)))
