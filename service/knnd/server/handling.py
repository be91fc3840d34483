"""Running a route's handler, on the event loop or on a thread."""

from typing import Any

from knnd.model.fields import Nothing
from knnd.resources import reservation
from knnd.server import replies
from knnd.server.json import json_parse, validation
from knnd.server.replies import Reply
from knnd.server.service import Call, TooSlowError
from knnd.server.worker_pools import PoolName

INLINE_BYTES = json_parse.SLICE_BYTES  # A larger body is not parsed on the event loop.

Arguments = dict[str, Any]


def read_arguments(call: Call, query: bytes, body: bytes | bytearray) -> Arguments:
    route = call.route
    arguments: Arguments = {}
    if route.params:
        arguments["params"] = validation.read_params(route.params, query)
    elif query:
        validation.read_params(Nothing, query)
    if route.body:
        arguments["body"] = validation.read_body(route.body, body, call.view.state if call.name else None)
    elif body:
        validation.read_body(Nothing, body, None)
    return arguments


def run(call: Call, arguments: Arguments) -> list[Reply]:
    """A reply for each of the requests that were gathered into this call."""
    route = call.route
    result = route.handler(call, **arguments)
    if route.gathers:
        return [replies.document(route.status, fields) for fields in result]
    if result is None:
        return [Reply(204, ())]
    return [result if isinstance(result, Reply) else replies.document(route.status, result)]


def attempt(call: Call, arguments: Arguments) -> list[Reply] | PoolName:
    """Run on the event loop, or name the lane that the call needs."""
    call.inline = True
    try:
        return run(call, arguments)
    except TooSlowError as slow:
        return slow.lane
    finally:
        call.inline = False


def answer(call: Call, query: bytes, body: bytes | bytearray) -> Reply:
    """For threads. An exception that crossed a future would form a cycle, and keep the body alive."""
    try:
        if len(body) > INLINE_BYTES:
            reservation.hold(json_parse.PARSED_SHARE * len(body))
        return run(call, read_arguments(call, query, body))[0]
    except Exception as error:
        return replies.failure(error)
