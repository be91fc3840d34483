"""`knnd evaluate`."""

from typing import TYPE_CHECKING, Any, Unpack, cast

from knnd.cli import fields, output
from knnd.cli.options import Name
from knnd.cli.output import counted, print_table
from knnd.cli.session import DEFAULT_SESSION, Session

if TYPE_CHECKING:
    from knnd.client.types import Confusion, Evaluation, Score

_MOST_CLASSES_SHOWN = 20


def evaluate(name: Name, /, *, session: Session = DEFAULT_SESSION, **options: Unpack[fields.Evaluate]) -> None:
    """Find the best k, weighting and scale by cross-validation."""
    with output.progress_bar("Evaluating"):
        result = session.client().evaluate(name, **cast("Any", options))
    if session.json:
        output.print_json(result)
    else:
        _report(result, name)


def _report(result: "Evaluation", name: str) -> None:
    measure, best = "R squared" if result["task"] == "regress" else "accuracy", result["best"]
    leaders: dict[tuple[str, str], Score] = {}
    for each in sorted([best, *result["results"]], key=lambda each: -each["score"]):
        leaders.setdefault((str(each["scale"]), each["weights"]), each)
    rows = [[_scale(each), each["weights"], each["k"], f"{each['score']:.4f}"] for each in leaders.values()]
    print_table([["scale", "weights", "best k", measure], *rows], right=(2, 3))
    if (confusion := result["confusion"]) and len(confusion["labels"]) <= _MOST_CLASSES_SHOWN:
        _print_confusion(confusion)
    print(f"\nBest: k = {best['k']}, {best['weights']} weights, scale {_scale(best)}", end="")
    print(f"; {measure} {best['score']:.4f} on {counted(result['evaluated'], 'point')} ({result['method']}).")
    if result["duplicates"]:
        print(f"{result['duplicates']:,} of them have an identical twin, which flatters the score.")
    print(f"Saved as the settings of {name}." if result["applied"] else "Add --apply to save it.")


def _scale(score: "Score") -> str:
    return score["scale"] if isinstance(score["scale"], str) else output.abridged(score["scale"])


def _print_confusion(confusion: "Confusion") -> None:
    labels = confusion["labels"]
    rows = [[label, *counts] for label, counts in zip(labels, confusion["matrix"], strict=True)]
    print()
    print_table([["true \\ predicted", *labels], *rows], right=range(1, len(labels) + 1))
