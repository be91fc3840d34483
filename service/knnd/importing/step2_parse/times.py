"""SQL that spells times in ISO 8601, as the client does. DuckDB's own text has a space for the T."""

from duckdb.sqltypes import DuckDBPyType

from knnd.importing.step2_parse.connection import literal


def with_iso_times(value: str, kind: DuckDBPyType) -> str:
    """`value` with each timestamp in it as text, however deeply it is nested."""
    if "TIMESTAMP" not in str(kind):
        return value
    if kind.id.startswith("timestamp"):
        return _iso(value, zoned=kind.id not in ("timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"))
    if kind.id not in ("list", "array", "map", "struct"):
        return value
    parts: dict[str, DuckDBPyType] = {name: part for name, part in kind.children if isinstance(part, DuckDBPyType)}
    if kind.id in ("list", "array"):
        return f"list_transform({value}, lambda item: {with_iso_times('item', parts['child'])})"
    if kind.id == "map":
        return f"map_from_entries(list_transform(map_entries({value}), lambda item: {_struct('item', parts)}))"
    return f"CASE WHEN {value} IS NOT NULL THEN {_struct(value, parts)} END"


def _struct(value: str, parts: dict[str, DuckDBPyType]) -> str:
    fields = (
        f"{_identifier(name)} := {with_iso_times(f'struct_extract({value}, {literal(name)})', kind)}"
        for name, kind in parts.items()
    )
    return f"struct_pack({', '.join(fields)})"


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _iso(value: str, zoned: bool) -> str:
    """The connection's time zone is UTC. A fraction has six digits, or nine."""
    text = f"({value}::VARCHAR)"
    fraction = rf"regexp_extract({text}, '\.\d+')"
    padded = f"rpad({fraction}, CASE WHEN strlen({fraction}) > 7 THEN 10 ELSE 7 END, '0')"
    whole = f"replace({text}[:19], ' ', 'T') || CASE WHEN {text}[20] = '.' THEN {padded} ELSE '' END"
    # Anything else is infinity, or a year that has no four digits.
    return f"CASE WHEN {text}[11] = ' ' AND {text}[14] = ':' THEN {whole} || '{'+00:00' * zoned}' ELSE {text} END"
