"""The errors that the server raises and the client raises again."""

import re

ROW_IN_MESSAGE = re.compile(r"\b(vectors|ids|labels|metadata)\[(\d+)\]")


class KnndError(Exception):
    """`detail` names the cause and the place; `code` is stable, for programs."""

    status = 500
    title = "Internal error"
    code = "internal_error"

    def __init__(self, detail: str, code: str | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        if code is not None:
            self.code = code

    def renumber_rows(self, first_row: int) -> None:
        """For an error about a slice of some input: make the rows that it names count from the start of the whole."""
        self.detail = ROW_IN_MESSAGE.sub(lambda row: f"{row[1]}[{int(row[2]) + first_row}]", self.detail)
        self.args = (self.detail,)


class UnauthorizedError(KnndError):
    status, title, code = 401, "Unauthorized", "unauthorized"


class ForbiddenError(KnndError):
    status, title, code = 403, "Forbidden", "forbidden"


class NotFoundError(KnndError):
    status, title, code = 404, "Not found", "not_found"


class ConflictError(KnndError):
    status, title, code = 409, "Conflict", "conflict"


class PreconditionFailedError(KnndError):
    status, title, code = 412, "Precondition failed", "precondition_failed"


class TooLargeError(KnndError):
    status, title, code = 413, "Too large", "too_large"


class InvalidInputError(KnndError):
    status, title, code = 422, "Invalid input", "invalid_input"


class UnavailableError(KnndError):
    status, title, code = 503, "Unavailable", "unavailable"


class OutOfSpaceError(KnndError):
    status, title, code = 507, "Out of disk or memory", "out_of_space"
