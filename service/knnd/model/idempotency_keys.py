"""What an idempotency key may look like, for those who send one and those who get one."""

from knnd.errors import InvalidInputError
from knnd.model import limits


def check_key(key: object) -> None:
    is_text = isinstance(key, str) and key.isascii() and key.isprintable() and key == key.strip()
    if not (is_text and 0 < len(str(key)) <= limits.IDEMPOTENCY_KEY_LENGTH):
        problem = f"an idempotency key is a string of 1 to {limits.IDEMPOTENCY_KEY_LENGTH} printable ASCII characters"
        raise InvalidInputError(f"{problem}, with no space at either end", "invalid_idempotency_key")
