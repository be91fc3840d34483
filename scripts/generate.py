"""Write the client's types and the commands' options, from the definitions in `knnd.model` and `ServerConfig`.

Neither reads those itself, since importing pydantic takes longer than a command does. Run
`python scripts/generate.py` after changing a definition. A test fails until then.
"""

import inspect
import json
import re
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from knnd.model import imports, operations
from knnd.model.fields import HTTP_ONLY, InPython, Result
from knnd.server.config import ServerConfig

PACKAGE = Path(__file__).parents[1] / "service" / "knnd"
OPERATIONS_HEAD = '''"""How each operation is called, written by scripts/generate.py from `knnd.model.operations`."""

# fmt: off
from typing import NamedTuple


class Operation(NamedTuple):
    """What a client needs of an operation's definition."""

    name: str
    method: str
    path: str
    has_body: bool
    file: str | None
    repeatable: bool
    slow: bool
    arrays: tuple[str, ...]
    takes_key: bool


'''
TYPES_HEAD = '''"""Options and results, written by scripts/generate.py from `knnd.model`. A result is a plain dict."""

# fmt: off
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

if TYPE_CHECKING:  # Calls without arrays do not load NumPy.
    from knnd.model.arrays import Array
'''
# What the methods take by position, and so not as options.
POSITIONAL = {
    "name",
    "dimension",
    "vector",
    "vectors",
    "Deletion.ids",
    "MetadataPatch.metadata",
    "TreeParams.depth",
    "Pairs.radius",
    "Update.metadata",
}

FIELDS_HEAD = '''"""The commands' options, written by scripts/generate.py from `knnd.model` and `ServerConfig`."""

# ruff: noqa: E501
# fmt: off
from pathlib import Path
from typing import Annotated, Any, Literal, Required, TypedDict

from knnd.cli.options import (
    integer,
    items,
    json_value,
    name_or_number,
    name_or_numbers,
    number,
    one_or_several,
    option,
    ranges,
)
'''
# The definitions that commands take options from, each with the fields that its command fills in itself.
COMMAND_FIELDS: dict[type[BaseModel], set[str]] = {
    ServerConfig: set(),
    operations.CREATE_INDEX.request: {"name"},
    operations.CHANGE_INDEX.request: set(),
    operations.IMPORT_FILE.request: set(),
    imports.ReadOptions: {"id", "missing", "categorical"},
    operations.QUERY.request: {"vector", "record", "id"},
    operations.CLASSIFY.request: {"vector", "record", "id"},
    operations.REGRESS.request: {"vector", "record", "id"},
    operations.EVALUATE.request: {"vectors", "records", "labels"},
    operations.COUNT.request: {"vectors", "records", "ids", "radius"},
    operations.PAIRS.request: {"limit", "cursor"},
    operations.OUTLIERS.request: {"vectors", "records"},
    operations.LIST_VECTORS.request: set(operations.LIST_VECTORS.request.model_fields) - {"filter"},
    operations.RESTORE_SNAPSHOT.request: set(),
}
SHORT_FLAGS = {"k": "-k", "dimension": "-d"}
# For a field's type: the option's type, the function that reads its text, and a hint for the help. The first match
# counts, and `{0}` stands for the choices. A type that matches none is given as JSON.
OPTION_TYPES = [
    (r"bool", "bool", None, ""),
    (r"int", "int", "integer", ""),
    (r"float", "float", "number", ""),
    (r"str|SecretStr|ByteSize", "str", None, ""),
    (r"Path", "Path", None, ""),
    (r"(Literal\[[^]]*\])", "{0}", None, ""),
    (r"Sequence\[str\]", "list[str]", None, "Repeat it for each."),
    (r"Sequence\[int\]", "list[int]", "ranges", "Write 1,3,5 or 1-30."),
    (r"Sequence\[(Literal\[[^]]*\]).*", "list[{0}]", "items", "Separate several with commas."),
    (r"str \| Sequence\[str\]", "list[str] | str", "one_or_several", "Repeat it for each."),
    (r"Literal.* \| Sequence\[float\]", "Any", "name_or_numbers", "Write a list as 1,10,5."),
    (r"float \| Literal.*", "Any", "name_or_number", ""),
    (r".*", "Any", "json_value", "Write it as JSON."),
]


def operations_source() -> str:
    lines = []
    for each in operations.ALL:
        values = each.name, each.method, each.path, each.has_body, each.file, each.repeatable, each.slow, each.arrays
        lines.append(f"{each.name.upper()} = Operation{(*values, each.takes_key)!r}\n".replace("'", '"'))
    return OPERATIONS_HEAD + "".join(lines)


def types_source() -> str:
    classes: dict[str, str] = {}
    for operation in operations.ALL:
        describe(operation.request, classes)
        if operation.result:
            describe(operation.result, classes)
    return TYPES_HEAD + "".join(filter(None, classes.values()))


def describe(model: type[BaseModel], classes: dict[str, str]) -> str:
    """Add the TypedDict for `model`, after those that it uses, and return its name."""
    is_result = issubclass(model, Result)
    name = model.__name__ + ("" if is_result else "Options")
    if name in classes:
        return name if classes[name] else f'"{name}"'
    classes[name] = ""
    lines = [
        f"    {field_name}: {kind}\n"
        for field_name, field in model.model_fields.items()
        if (is_result or POSITIONAL.isdisjoint({field_name, f"{model.__name__}.{field_name}"}))
        and (kind := field_type(model, field, classes))
    ]
    if lines:
        summary = inspect.cleandoc(model.__doc__ or "").splitlines()[0]
        del classes[name]
        head = f"class {name}(TypedDict{'' if is_result else ', total=False'}):"
        classes[name] = f'\n\n{head}\n    """{summary}"""\n\n{"".join(lines)}'
    return name


def field_type(model: type[BaseModel], field: FieldInfo, classes: dict[str, str]) -> str | None:
    is_result = issubclass(model, Result)
    marks = [mark.annotation for mark in field.metadata if isinstance(mark, InPython)]
    if None in marks:
        return None
    kind = f'"{marks[0]}"' if marks else written(field.annotation, is_result, classes)
    if not is_result:
        return kind if "None" in kind.rpartition("|")[2] else f"{kind} | None"
    is_always_there = field.is_required() or model.model_config.get("json_schema_serialization_defaults_required")
    return kind if is_always_there else f"NotRequired[{kind.removesuffix(' | None')}]"


def written(kind: Any, is_result: bool, classes: dict[str, str]) -> str:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return written(arguments[0], is_result, classes)
    if origin is Literal:
        return f"Literal{json.dumps(arguments)}"
    parts = [written(argument, is_result, classes) for argument in arguments]
    if origin in (Union, UnionType):
        return " | ".join(sorted(dict.fromkeys(parts), key="None".__eq__))
    if origin:
        container = origin.__name__ if is_result else {list: "Sequence", dict: "Mapping"}[origin]
        return f"{container}[{', '.join(parts)}]"
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return describe(kind, classes)
    return "None" if kind is NoneType else kind.__name__


def fields_source() -> str:
    source = FIELDS_HEAD
    for model, own in COMMAND_FIELDS.items():
        summary = inspect.cleandoc(model.__doc__ or "").splitlines()[0]
        source += f'\n\nclass {model.__name__}(TypedDict, total=False):\n    """{summary}"""\n\n'
        for name, field in model.model_fields.items():
            if name not in own and HTTP_ONLY not in field.metadata:
                source += f"    {name}: {option_type(model, name, field)}\n"
    return source


def option_type(model: type[BaseModel], name: str, field: FieldInfo) -> str:
    """The annotation that makes a field an option."""
    field_kind = written(field.annotation, False, {}).removesuffix(" | None")
    kind, reader, hint = next(
        (kind.format(*match.groups()), reader, hint)
        for pattern, kind, reader, hint in OPTION_TYPES
        if (match := re.fullmatch(pattern, field_kind))
    )
    if name == "header":  # Left out, it is found from the file, so it takes a value where other booleans are flags.
        kind, hint = "str", "Write true or false."
    sentences = [field.description or "", "" if "repeatable" in (field.description or "") else hint]
    details = [reader] if reader else []
    if kind == "Any":
        details.append('metavar="TEXT", accepts_keys=False')
    if name in SHORT_FLAGS:
        details.append(f'alias="{SHORT_FLAGS[name]}"')
    if field.default is True:
        sentences.append("On by default.")
        details.append(f'negative="--no-{name.replace("_", "-")}"')
    elif model is ServerConfig and field.default:
        sentences.append(f"By default {field.default}.")
    if model is ServerConfig:
        sentences.append(f"[KNND_{name.upper()}]")
    arguments = ", ".join([repr(" ".join(filter(None, sentences))), *details])
    annotation = f"Annotated[{kind}, option({arguments})]"
    return f"Required[{annotation}]" if field.is_required() else annotation


FILES = {
    PACKAGE / "client" / "operations.py": operations_source,
    PACKAGE / "client" / "types.py": types_source,
    PACKAGE / "cli" / "fields.py": fields_source,
}

if __name__ == "__main__":
    for file, source in FILES.items():
        file.write_text(source())
