"""The outcome of this step: a role for each column."""

from typing import Literal, NamedTuple

from knnd.importing.source import Projection, SourceColumn

Role = Literal["feature", "vector", "label", "id", "metadata", "ignored"]


class Roles(NamedTuple):
    """What becomes of the columns of a file."""

    label: SourceColumn | None
    id: SourceColumn | None
    metadata: list[SourceColumn]
    excluded: list[SourceColumn]  # The part of the metadata that was asked for.
    projection: Projection
    parsed: list[SourceColumn]  # Those whose cells are JSON.

    def of(self, columns: list[SourceColumn]) -> dict[SourceColumn, Role]:
        roles: dict[SourceColumn, Role] = dict.fromkeys(columns, "ignored")
        roles.update(dict.fromkeys(self.metadata, "metadata"))
        roles.update(dict.fromkeys(self.projection.features, "vector" if self.projection.is_vector else "feature"))
        if self.id:
            roles[self.id] = "id"
        if self.label:
            roles[self.label] = "label"
        return roles
