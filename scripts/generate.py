"""Write what the client knows about the operations, from their definitions in `knnd.model`.

It does not read those itself, since importing pydantic takes longer than a command does. Run
`python scripts/generate.py` after changing a definition. A test fails until then.
"""

import inspect
import json
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from knnd.model import operations
from knnd.model.fields import InPython, Result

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


'''
TYPES_HEAD = '''"""Options and results, written by scripts/generate.py from `knnd.model`. A result is a plain dict."""

# fmt: off
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

if TYPE_CHECKING:  # Calls without arrays do not load NumPy.
    from knnd.model.arrays import Array
'''
# What the methods take by position, and so not as options.
POSITIONAL = {"name", "dimension", "vector", "vectors", "Deletion.ids", "MetadataPatch.metadata", "TreeParams.depth"}


def operations_source() -> str:
    lines = []
    for each in operations.ALL:
        values = each.name, each.method, each.path, each.has_body, each.file, each.repeatable, each.slow, each.arrays
        lines.append(f"{each.name.upper()} = Operation{values!r}\n".replace("'", '"'))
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


FILES = {PACKAGE / "client" / "operations.py": operations_source, PACKAGE / "client" / "types.py": types_source}

if __name__ == "__main__":
    for file, source in FILES.items():
        file.write_text(source())
