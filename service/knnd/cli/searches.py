"""`knnd query`, `classify` and `regress`: for one vector, a stored point, or each row of a file."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Unpack

from cyclopts import Parameter

from knnd.cli import fields, output, records
from knnd.cli.options import Force, Name, UsageError, flag, number, option
from knnd.cli.output import print_table, shown
from knnd.cli.session import DEFAULT_SESSION, Session

# A leading hyphen lets -1,2 through. It lets unknown options through too, which `Search` refuses.
Values = Annotated[
    str,
    option(
        "A vector, a record (name=value words or JSON), or a file of them (- for standard input).",
        allow_leading_hyphen=True,
    ),
]
Column = tuple[str, Any]
Tabulate = Callable[[Any, Column], list[Column]]  # From a batch's result, and the column that names the file's rows.

_VECTOR = re.compile(r"\[?\s*[-+]?[\d.][-+\d.,eE\s]*\]?")
_MOST_PROBABILITIES_SHOWN = 10
_NO_NEIGHBOR = "No neighbour is in reach."


@Parameter(name="*")
@dataclass(frozen=True)
class SearchOptions:
    """The options of a search that are not part of its request."""

    id: Annotated[str | None, option("Ask about this stored point. With a file: a column to copy out.", str)] = None
    output: Annotated[str, option("Where a file's results go, as CSV or JSON.", alias="-o")] = "-"
    force: Force = False
    reading: Annotated[fields.ReadOptions | None, Parameter(name="*", group="Reading a file")] = None


NO_OPTIONS = SearchOptions()


@dataclass
class Search:
    """One search command: what it asks about, and how it answers."""

    name: str
    values: tuple[str, ...]
    given: SearchOptions
    session: Session
    request: dict[str, Any]

    def __post_init__(self) -> None:
        if unknown := next((value for value in self.values if re.match(r"-[^\d.]", value)), None):
            raise UsageError(f"unknown option {unknown.partition('=')[0]}; --help lists the options")
        if not self.values and self.given.id is None:
            raise UsageError("give a vector's values, a record, a file, or --id")

    @property
    def file(self) -> str | None:
        [value, *others] = self.values or [""]
        return None if others or not value or _VECTOR.fullmatch(value) or records.is_record(self.values) else value

    def include(self, extra: str) -> None:
        self.request["include"] = sorted({*self.request.get("include", ()), extra})

    def run(
        self,
        single: Callable[..., Any],
        show: Callable[[Any], None],
        batch: Callable[..., Any],
        tabulate: Tabulate,
        copy_columns: bool = True,
    ) -> None:
        """Ask with `single` and `show` the result or, for a file, with `batch` and write what `tabulate` makes."""
        if file := self.file:
            self._run_file(file, batch, tabulate, copy_columns and not self.session.json)
            return
        if unused := [*(self.given.reading or ()), *(["output"] if self.given.output != "-" else [])]:
            raise UsageError(f"{flag(unused[0])} applies to a file only")
        result = single(self.name, self._vector(), id=self._stored_id(), **self.request)
        (output.print_json if self.session.json else show)(result)
        self._note_if_approximate(result)

    def _note_if_approximate(self, result: Mapping[str, Any]) -> None:
        if not (result.get("exact", True) or self.session.json):
            output.note("This answer is approximate; --exact gives the exact one.")

    def _vector(self) -> Any:
        if records.is_record(self.values):
            return records.record_of(self.values, self.session.client().describe(self.name))
        values = list(self.values)
        if len(values) == 1:  # As in "1.5,2" or "[1.5, 2]".
            values = values[0].strip("[]").replace(",", " ").split()
        try:
            return [number(value.removesuffix(",")) for value in values] or None
        except ValueError as error:
            raise UsageError(str(error)) from None

    def _stored_id(self) -> int | str | None:
        """Only the index knows whether 7 is a number or text."""
        return None if self.given.id is None else self.session.client().get(self.name, self.given.id)["id"]

    def _run_file(self, file: str, batch: Callable[..., Any], tabulate: Tabulate, copy_columns: bool) -> None:
        import numpy as np

        from knnd.cli import reading, spreadsheet

        with output.destination(self.given.output, self.given.force) as results:
            with output.progress_bar("Searching") as progress:
                options = {**(self.given.reading or {}), "id": self.given.id}
                queries = reading.read_queries(file, self.session.client().describe(self.name), options, copy_columns)
                result = queries.for_every_row(batch(self.name, progress=progress, **queries.request, **self.request))
            if self.session.json:
                results.write(output.as_json(result | ({"rows": queries.id[1]} if queries.id else {})))
            else:
                names = queries.id or ("row", np.arange(len(queries.answered)))
                spreadsheet.write(results, queries.beside(tabulate(result, names)))
        if gaps := np.count_nonzero(~queries.answered):
            output.note(f"A feature is missing in {output.counted(int(gaps), 'row')}, whose answer is empty.")
        self._note_if_approximate(result)


def query(
    name: Name,
    /,
    *values: Values,
    given: SearchOptions = NO_OPTIONS,
    session: Session = DEFAULT_SESSION,
    **request: Unpack[fields.Query],
) -> None:
    """Find the nearest neighbours."""
    search = Search(name, values, given, session, dict(request))
    if search.file:
        search.include("label")
    search.run(
        session.client().query, _show_neighbors, session.client().query_batch, _neighbor_columns, copy_columns=False
    )


def classify(
    name: Name,
    /,
    *values: Values,
    probabilities: Annotated[bool, option("For a file: add each class's column.")] = False,
    given: SearchOptions = NO_OPTIONS,
    session: Session = DEFAULT_SESSION,
    **request: Unpack[fields.Classify],
) -> None:
    """Predict a label."""
    search = Search(name, values, given, session, dict(request))
    if search.file and probabilities:
        search.include("probabilities")
    search.run(session.client().classify, _show_vote, session.client().classify_batch, _vote_columns)


def regress(
    name: Name,
    /,
    *values: Values,
    given: SearchOptions = NO_OPTIONS,
    session: Session = DEFAULT_SESSION,
    **request: Unpack[fields.Regress],
) -> None:
    """Predict a number."""
    several = target if isinstance(target := request.get("target"), list) else None

    def show(result: Mapping[str, Any]) -> None:
        if several and result["value"]:
            print_table(list(zip(several, result["value"], strict=True)))
        else:
            print(shown(result["value"]) if result["neighbors"] else _NO_NEIGHBOR)

    def tabulate(result: Mapping[str, Any], rows: Column) -> list[Column]:
        values = result["values"]
        return [rows, *zip(several, values.T, strict=True)] if several else [rows, ("value", values)]

    search = Search(name, values, given, session, dict(request))
    search.run(session.client().regress, show, session.client().regress_batch, tabulate)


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

    names = {
        "ids": "neighbor",
        "distances": "distance",
        "labels": "label",
        "groups": "group",
        "vectors": "vector",
        "metadata": "metadata",
    }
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
