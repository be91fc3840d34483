"""Pages of points as files. Each writer returns the options under which an import reads its file back."""

import itertools
import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import IO

import orjson

from knnd.cli import spreadsheet
from knnd.cli.exported_columns import ABSENT, ExportedColumn
from knnd.client.types import Page
from knnd.errors import InvalidInputError
from knnd.model.names import folded

Options = list[tuple[str, object]]

_MOST_FIELDS = 2_000
_MOST_FEATURES_NAMED = 200
_CSV_OPTIONS: Options = [("delimiter", ","), ("quote", "double"), ("header", "true"), ("na", "")]


def write_json_lines(pages: Iterable[Page], features: Sequence[str], file: IO[bytes]) -> Options:
    """The id, the metadata, and the vector or else the record's features."""
    taken = set(map(folded, features))
    options: Options = [("id", "id")]
    for page in pages:
        if "records" in page and features:
            if "metadata" in taken:
                raise InvalidInputError("a feature is named metadata, as the points' own is; export to a .csv file")
            key = _unused("id", set(taken))
            options = [("id", key), *(("features", name) for name in features)]
            points = zip(page["ids"].tolist(), page["records"], page["metadata"], strict=True)
            lines = [orjson.dumps({key: id, **record, "metadata": metadata}) + b"\n" for id, record, metadata in points]
        else:
            # Written together, vectors take a fraction of the time.
            vectors = map(str.encode, spreadsheet.number_rows(page["vectors"]))
            texts = zip(
                map(orjson.dumps, page["ids"].tolist()), vectors, map(orjson.dumps, page["metadata"]), strict=True
            )
            lines = [b'{"id":%b,"vector":[%b],"metadata":%b}\n' % point for point in texts]
        file.write(b"".join(lines))
    return options


def write_csv(pages: Iterable[Page], features: Sequence[str], file: IO[bytes]) -> Options:
    """The id, a column for each named feature or one for the vector, and a column for each metadata field."""
    taken = set(map(folded, features))
    fields: dict[str, ExportedColumn] = {}
    ids, raw = ExportedColumn(), defaultdict[str, ExportedColumn](ExportedColumn)
    count = 0
    # The header, and how each column is spelt, depend on all pages, so these wait in a file.
    with tempfile.TemporaryFile() as waiting:
        for page in pages:
            for name in dict.fromkeys(itertools.chain.from_iterable(page["metadata"])):
                fields.setdefault(name, ExportedColumn(is_odd=count > 0))
            if len(fields) > _MOST_FIELDS:
                raise InvalidInputError(f"the metadata has over {_MOST_FIELDS:,} fields; export to a .jsonl file")
            for name, column in fields.items():
                column.see([metadata.get(name, ABSENT) for metadata in page["metadata"]])
            for name in features if "records" in page else ():
                raw[name].see([record[name] for record in page["records"]])
            ids.see(page["ids"].tolist())
            pickle.dump(page, waiting)
            count += 1
        own = {name: column for name, column in fields.items() if _can_head_a_column(name, taken)}
        others = [name for name in fields if name not in own]
        id_column, vector = _unused("id", taken), list(features) or [_unused("vector", taken)]
        file.write(spreadsheet.header([id_column, *vector, *own, *(["metadata"] if others else [])]))
        waiting.seek(0)
        for page in (pickle.load(waiting) for _ in range(count)):
            columns = [ids.cells(page["ids"].tolist()), *_feature_cells(page, features, raw)]
            columns += [
                column.cells([each.get(name, ABSENT) for each in page["metadata"]]) for name, column in own.items()
            ]
            if others:
                rest = [{name: each[name] for name in others if name in each} for each in page["metadata"]]
                columns.append(spreadsheet.cells(rest))
            file.write(spreadsheet.lines(columns))
    parsed = [name for name, column in {id_column: ids, **raw, **own}.items() if column.is_json]
    roles: Options = [("features", name) for name in vector]
    if len(vector) > _MOST_FEATURES_NAMED:
        roles = [("exclude", name) for name in own if name != "label"]
    return [
        ("id", id_column),
        *roles,
        *(("parse_json", name) for name in parsed + ["metadata"] * bool(others)),
        *_CSV_OPTIONS,
    ]


def _feature_cells(page: Page, features: Sequence[str], raw: dict[str, ExportedColumn]) -> list[list[str]]:
    if not raw:
        return [(spreadsheet.number_rows if features else spreadsheet.cells)(page["vectors"])]
    gaps = {name: ABSENT if column.is_json else None for name, column in raw.items()}  # Either is a blank cell.
    return [
        raw[name].cells([gaps[name] if record[name] is None else record[name] for record in page["records"]])
        for name in features
    ]


def _can_head_a_column(field: str, taken: set[str]) -> bool:
    """Whether an import would give the name back as it is. Other fields share the column `metadata`."""
    name = folded(field)
    is_special = name == "metadata" or (name == "label" != field)
    if is_special or name in taken or not field.isprintable() or field != field.strip() or not field.strip(",; "):
        return False
    taken.add(name)
    return True


def _unused(name: str, taken: set[str]) -> str:
    """Import tells columns apart whatever their case, so a later name gives way to an earlier one."""
    while folded(name) in taken:
        name = f"_{name}"
    taken.add(folded(name))
    return name
