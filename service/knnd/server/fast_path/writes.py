"""Small writes on the short cut. On a route, each would hold the event loop, and so all queries, twice as long."""

import asyncio
from contextlib import ExitStack, suppress
from functools import partial

from starlette.types import Receive, Scope, Send

from knnd.errors import KnndError, stopping
from knnd.resources import reservation
from knnd.server import replies
from knnd.server.exchange import ReplyResponse
from knnd.server.fast_path.tickets import Ticket
from knnd.server.replies import Reply
from knnd.server.service import Call, Service


def start(service: Service, ticket: Ticket) -> None:
    """Begin the write, or leave it to its route if it has to be refused or to wait."""
    (operation, name, _), pool, held = ticket.address, service.pools["write"], ExitStack()
    with suppress(KnndError):
        call = service.call(operation, service.guard.admit(ticket.headers, operation.access), name, "", ticket.headers)
        if service.freshness is None and pool.has_thread_for(name):
            held.enter_context(pool.holding(index=name))
            ticket.outcome = pool.run(partial(_write, service, call, ticket.body), name)
    if ticket.outcome is None:
        ticket.respond(ticket, None)
        return

    def finish(outcome: asyncio.Future[Reply]) -> None:
        held.close()
        reply = outcome.result()
        # A long reply of the short cut may be refused for lack of memory, which that of a stored write must not be.
        ticket.respond(ticket, reply if reply.rest is None and len(reply.body) <= reservation.SMALL_BYTES else None)

    ticket.outcome.add_done_callback(finish)


def _write(service: Service, call: Call, body: bytes) -> Reply:
    try:
        with reservation.scope(service.database.budget.reserve()):
            request = call.request(b"", body)
            return call.reply(request, call.plan(request).run()[0])
    except Exception as error:
        return replies.failure(error)


async def send_outcome(service: Service, ticket: Ticket, scope: Scope, receive: Receive, send: Send) -> None:
    """The app for a write that was handed over after it had begun. It must not begin again."""
    assert ticket.outcome
    try:
        reply = await asyncio.shield(ticket.outcome)
    except asyncio.CancelledError:
        reply = replies.failure(stopping())
    await ReplyResponse(reply, service.pools["quick"], ticket.address.name)(scope, receive, send)
    service.record(ticket.address.operation.name, ticket.address.name, reply.status, ticket.began)
