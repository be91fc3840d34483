"""`knnd query`, `classify` and `regress`: for one vector, a stored point, or each row of a file."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from knnd.cli import output
from knnd.cli.options import FileOptions, Filter, Force, Name, Session, given, number, parse_filter
from knnd.cli.output import print_table, shown
from knnd.cli.parsing import Argument, Option, UsageError, flag

Weights = Annotated[str | None, Option("uniform or distance. Default: the index's.")]
Column = tuple[str, Any]
Tabulate = Callable[[Any, Column], list[Column]]  # From a batch's result, and the column that names the file's rows.

_MOST_PROBABILITIES_SHOWN = 10
_NO_NEIGHBOR = "No neighbour is in reach."


@dataclass
class Subject:
    values: Annotated[
        list[str] | None,
        Argument(metavar="VALUE... | FILE", help="A vector, or a file with one in each row (- for standard input)."),
    ] = None
    id: Annotated[str | None, Option("Ask about this stored point. With a file: a column to copy to the results.")] = (
        None
    )
    output: Annotated[str, Option("Where a file's results go, as CSV or JSON.", "-o")] = "-"
    force: Force = False

    def __post_init__(self) -> None:
        if not self.values and self.id is None:
            raise UsageError("give a vector's values, a file, or --id")

    @property
    def file(self) -> str | None:
        [value, *others] = self.values or [""]
        if others or not value or re.fullmatch(r"\[?[-+]?[\d.][-+\d.,eE\s]*\]?", value):
            return None
        return value


@dataclass
class Reach:
    k: Annotated[int | None, Option("How many neighbours.", "-k")] = None
    radius: Annotated[float | None, Option("Only neighbours within this distance.")] = None
    filter: Filter = None
    exact: Annotated[bool | None, Option("An exact answer, even from an approximate index.")] = None

    def __post_init__(self) -> None:
        self.filter = parse_filter(self.filter)


@dataclass
class Search:
    name: str
    subject: Subject
    file_options: FileOptions
    session: Session
    options: dict[str, Any]

    def run(
        self,
        single: Callable[..., Any],
        show: Callable[[Any], None],
        batch: Callable[..., Any],
        tabulate: Tabulate,
    ) -> None:
        if file := self.subject.file:
            self._run_file(file, batch, tabulate)
            return
        if unused := [*given(self.file_options), *(["output"] if self.subject.output != "-" else [])]:
            raise UsageError(f"{flag(unused[0])} applies to a file only")
        result = single(self.name, self._vector(), id=self._stored_id(), **self.options)
        (output.print_json if self.session.json else show)(result)
        self._note_if_approximate(result)

    def _note_if_approximate(self, result: Mapping[str, Any]) -> None:
        if not (result["exact"] or self.session.json):
            output.note("This answer is approximate; --exact gives the exact one.")

    def _vector(self) -> list[float] | None:
        values = self.subject.values
        if values and len(values) == 1:  # As in "1.5,2" or "[1.5, 2]".
            values = values[0].strip("[]").replace(",", " ").split()
        return [number(value.removesuffix(","), "VALUE") for value in values] if values else None

    def _stored_id(self) -> int | str | None:
        """Only the index knows whether 7 is a number or text."""
        return None if self.subject.id is None else self.session.client.get(self.name, self.subject.id)["id"]

    def _run_file(self, file: str, batch: Callable[..., Any], tabulate: Tabulate) -> None:
        import numpy as np

        from knnd.cli import reading, spreadsheet

        with output.destination(self.subject.output, self.subject.force) as results:
            with output.progress_bar("Searching") as progress:
                options = given(self.file_options) | {"id": self.subject.id}
                vectors, kept = reading.read_queries(file, self.session.client.describe(self.name), options)
                result = batch(self.name, vectors, progress=progress, **self.options)
            if self.session.json:
                results.write(output.as_json(result | ({"rows": next(iter(kept.values()))} if kept else {})))
            else:
                names = next(iter(kept.items()), ("row", np.arange(len(vectors))))
                spreadsheet.write(results, tabulate(result, names))
        self._note_if_approximate(result)


def query(
    name: Name,
    subject: Subject,
    reach: Reach,
    ef: Annotated[int | None, Option("HNSW's beam width.")] = None,
    include: Annotated[list[str] | None, Option("vector or metadata (repeatable).")] = None,
    *,
    file_options: FileOptions,
    session: Session,
) -> None:
    """Find the nearest neighbours."""
    options = given(reach) | {"ef": ef, "include": sorted({*(include or ()), "label"}) if subject.file else include}
    search = Search(name, subject, file_options, session, options)
    search.run(session.client.query, _show_neighbors, session.client.query_batch, _neighbor_columns)


def classify(
    name: Name,
    subject: Subject,
    reach: Reach,
    weights: Weights = None,
    target: Annotated[str | None, Option("The metadata field to predict. Default: label.")] = None,
    probabilities: Annotated[bool, Option("For a file: add each class's column.")] = False,
    *,
    file_options: FileOptions,
    session: Session,
) -> None:
    """Predict a label."""
    include = ["probabilities"] if probabilities and subject.file else None
    options = given(reach) | {"weights": weights, "target": target, "include": include}
    search = Search(name, subject, file_options, session, options)
    search.run(session.client.classify, _show_vote, session.client.classify_batch, _vote_columns)


def regress(
    name: Name,
    subject: Subject,
    reach: Reach,
    weights: Weights = None,
    target: Annotated[list[str] | None, Option("A field to predict (repeatable). Default: label.")] = None,
    *,
    file_options: FileOptions,
    session: Session,
) -> None:
    """Predict a number."""
    several = target if target and len(target) > 1 else None

    def show(result: Mapping[str, Any]) -> None:
        if several and result["value"]:
            print_table(list(zip(several, result["value"], strict=True)))
        else:
            print(shown(result["value"]) if result["neighbors"] else _NO_NEIGHBOR)

    def tabulate(result: Mapping[str, Any], rows: Column) -> list[Column]:
        values = result["values"]
        return [rows, *zip(several, values.T, strict=True)] if several else [rows, ("value", values)]

    options = given(reach) | {"weights": weights, "target": several or (target[0] if target else None)}
    search = Search(name, subject, file_options, session, options)
    search.run(session.client.regress, show, session.client.regress_batch, tabulate)


def _show_neighbors(result: Mapping[str, Any]) -> None:
    if not (neighbors := result["neighbors"]):
        print(_NO_NEIGHBOR)
        return
    fields = [field for field in neighbors[0] if any(neighbor[field] is not None for neighbor in neighbors)]
    print_table([fields, *([neighbor[field] for field in fields] for neighbor in neighbors)], right=(1,))


def _show_vote(result: Mapping[str, Any]) -> None:
    if not result["neighbors"]:
        print(_NO_NEIGHBOR)
        return
    shares = [[each["label"], f"{each['probability']:.3f}"] for each in result["probabilities"]]
    print(shown(result["label"]), end="\n\n")
    print_table([["label", "probability"], *shares[:_MOST_PROBABILITIES_SHOWN]], right=(1,))


def _neighbor_columns(result: Mapping[str, Any], rows: Column) -> list[Column]:
    """One line for each neighbour."""
    import numpy as np

    names = {"ids": "neighbor", "distances": "distance", "labels": "label", "vectors": "vector", "metadata": "metadata"}
    ragged = result["ids"].ndim == 1
    counts = list(map(len, result["ids"])) if ragged else result["ids"].shape[1]
    columns = [(rows[0], np.repeat(rows[1], counts))]
    for field in filter(result.__contains__, names):
        values = result[field]
        columns.append((names[field], np.concatenate(values) if ragged else values.reshape(-1, *values.shape[2:])))
    return columns


def _vote_columns(result: Mapping[str, Any], rows: Column) -> list[Column]:
    columns = [rows, ("label", result["labels"]), ("confidence", result["confidence"])]
    if "classes" in result:
        columns += zip((f"p({label})" for label in result["classes"]), result["probabilities"].T, strict=True)
    return columns
