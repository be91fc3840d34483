"""`knnd count`, `pairs` and `outliers`."""

from collections.abc import Callable
from typing import Annotated, Any, Unpack

from knnd.cli import fields, output
from knnd.cli.options import Force, Name, UsageError, number, option
from knnd.cli.searches import NO_OPTIONS, Search, SearchOptions, Values
from knnd.cli.session import DEFAULT_SESSION, Session


def count(
    name: Name,
    /,
    *values: Values,
    radius: Annotated[float, option("Inclusive.", number)],
    given: SearchOptions = NO_OPTIONS,
    session: Session = DEFAULT_SESSION,
    **request: Unpack[fields.Count],
) -> None:
    """Count the points within a radius."""
    search = Search(name, values, given, session, {**request, "radius": radius})
    _run(search, session.client().count, "counts", "count")


def pairs(
    name: Name,
    /,
    *,
    destination: Annotated[str, option("Where the pairs go, as CSV or JSON lines.", name="--output", alias="-o")] = "-",
    force: Force = False,
    session: Session = DEFAULT_SESSION,
    **request: Unpack[fields.Pairs],
) -> None:
    """List every pair of points within a radius."""
    from knnd.cli import spreadsheet

    with output.destination(destination, force) as results:
        for place, page in enumerate(session.client().pair_pages(name, **request)):
            columns = {"first": page["first"], "second": page["second"], "distance": page["distances"]}
            if session.json:
                rows = zip(*(column.tolist() for column in columns.values()), strict=True)
                results.writelines(output.as_json(dict(zip(columns, row, strict=True))) for row in rows)
                continue
            if not place:
                results.write(spreadsheet.header(list(columns)))
            results.write(spreadsheet.lines(map(spreadsheet.cells, columns.values())))


def outliers(
    name: Name,
    /,
    *values: Values,
    given: SearchOptions = NO_OPTIONS,
    session: Session = DEFAULT_SESSION,
    **request: Unpack[fields.Outliers],
) -> None:
    """Find the most isolated points, or score a vector or a file's rows."""
    if values:
        search = Search(name, values, given, session, dict(request))
        if given.id is not None and not search.file:
            raise UsageError("--id applies to a file only")
        _run(search, session.client().outliers, "scores", "score")
        return
    if given.id is not None or given.reading:
        raise UsageError("--id and the options for reading apply to a file only")
    from knnd.cli import spreadsheet

    with output.destination(given.output, given.force) as results:
        result = session.client().outliers(name, **request)
        if session.json:
            results.write(output.as_json(result))
        elif given.output != "-":
            spreadsheet.write(results, [("id", result["ids"]), ("score", result["scores"])])
        else:
            rows = zip(result["ids"].tolist(), result["scores"].tolist(), strict=True)
            output.print_table([("id", "score"), *rows], right=(1,))


def _run(search: Search, batch: Callable[..., Any], field: str, heading: str) -> None:
    """Run a command whose operation takes only batches, and gives one number for each row."""

    def single(name: str, vector: Any, id: int | str | None, **request: Any) -> Any:
        return batch(name, vector and [vector], **request, **({} if id is None else {"ids": [id]}))

    def show(result: Any) -> None:
        print(output.shown(result[field].item()))

    search.run(single, show, batch, lambda result, rows: [rows, (heading, result[field])])
