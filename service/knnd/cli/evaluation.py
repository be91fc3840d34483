"""`knnd evaluate`."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from knnd.cli import output
from knnd.cli.options import Filter, Name, Session, given, parse_filter
from knnd.cli.output import counted, print_table
from knnd.cli.parsing import Option, UsageError
from knnd.model import limits

if TYPE_CHECKING:
    from knnd.client.types import Confusion, Evaluation, Score

_MOST_CLASSES_SHOWN = 20


@dataclass
class Method:
    task: Annotated[str | None, Option("classify or regress. Default: by the target's values.")] = None
    target: Annotated[str | None, Option("The metadata field to predict. Default: label.")] = None
    folds: Annotated[int | None, Option("Use this many folds, not leave-one-out.")] = None
    seed: Annotated[int | None, Option("For the folds and the sample.")] = None
    sample: Annotated[int | None, Option("Score at most this many points. Default: 100000.")] = None
    apply: Annotated[bool, Option("Save the best choice as the index's settings.")] = False


def evaluate(
    name: Name,
    k: Annotated[list[str] | None, Option("Values to try, as in 1,3,5 or 1-30 (default).", "-k")] = None,
    weights: Annotated[list[str] | None, Option("Weightings to try: uniform,distance.")] = None,
    scale: Annotated[list[str] | None, Option("Scales to try: none,standard,minmax.")] = None,
    filter: Filter = None,
    *,
    method: Method,
    session: Session,
) -> None:
    """Find the best k, weighting and scale by cross-validation."""
    tried = {
        "k": [each for span in _items(k) for each in _span(span)] or None,
        "weights": _items(weights) or None,
        "scale": _items(scale) or None,
    }
    with output.progress_bar("Evaluating"):
        result = session.client.evaluate(name, filter=parse_filter(filter), **(given(method) | tried))
    if session.json:
        output.print_json(result)
    else:
        _report(result, name)


def _items(lists: list[str] | None) -> list[str]:
    return [item.strip() for text in lists or () for item in text.split(",")]


def _span(text: str) -> range:
    ends = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", text)
    if not ends or not 1 <= int(ends[1]) <= int(ends[2] or ends[1]) <= limits.K:
        raise UsageError(f"--k: {text!r} is not a number or a range within 1-{limits.K}")
    return range(int(ends[1]), int(ends[2] or ends[1]) + 1)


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
