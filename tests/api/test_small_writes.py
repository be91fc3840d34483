"""A small write takes the short cut, and is carried out once however its connection goes on."""

import json
import re
import socket

import pytest

from tests.api.answers import ok
from tests.api.wire import head, post, response_on, rest_of, sent


def write_request(index, count=1):
    body = json.dumps({"vectors": [[1]] * count}, separators=(",", ":")).encode()
    return post(f"{index}/vectors", body)


def test_pipelined_writes_are_each_carried_out_once_and_in_order(server, create_index):
    index = create_index(1)
    with sent(server, write_request(index) * 3 + head("GET", index, 0, "connection: close")) as connection:
        answers = rest_of(connection)
    assert re.findall(rb'"ids":\[(\d)\]', answers) == [b"0", b"1", b"2"]
    assert re.findall(rb'"count":(\d)', answers) == [b"1", b"2", b"3", b"3"]


@pytest.mark.parametrize("half_closes", [False, True])
@pytest.mark.parametrize("count", [1, 30_000], ids=["short reply", "long reply"])
def test_a_write_that_is_handed_over_is_not_repeated(server, create_index, count, half_closes):
    index = create_index(1)
    with sent(server, write_request(index, count)) as connection:
        if half_closes:
            connection.shutdown(socket.SHUT_WR)
        assert ok(response_on(connection)) == {"ids": list(range(count)), "count": count}
    assert ok(server.http.get(index))["count"] == count
