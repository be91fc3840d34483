"""Requests past each limit, for an index of `POINTS` points of one dimension. The benchmark times them."""

import json

from knnd.model import limits

POINTS = 10_000


def _nested(key, levels, innermost):
    return innermost if levels == 0 else {key: _nested(key, levels - 1, innermost)}


def excessive_requests(repeats):
    """For each name: the path below the index, the body, the status and part of the detail.

    Where size is the point, a body has `repeats` elements of three bytes.
    """

    def write(**fields):
        return "/vectors", json.dumps({"vectors": [[1]], **fields}).encode()

    def query(**fields):
        return "/query", json.dumps({"vector": [1], **fields}).encode()

    def batch(**fields):
        return "/query/batch", json.dumps({"vectors": [[1]] * 2_000, **fields}).encode()

    lists, numbers = b"[]," * repeats + b"[]", b"10," * repeats + b"1"
    return {
        "body": ("/vectors", b" " * (limits.JSON_BODY_BYTES + 1), 413, "32 MiB"),
        "k": (*query(k=limits.K + 1), 422, "k: "),
        "neighbours by k": (*batch(k=limits.K), 422, "10,000,000"),
        "neighbours by radius": (*batch(radius=1e9), 422, "10,000,000"),
        "page": ("/vectors/list", b'{"limit": 10001}', 422, "limit"),
        "id": (*write(ids=["x" * (limits.ID_BYTES + 1)]), 422, "ids[0]"),
        "coordinate": (*write(vectors=[[1e101]]), 422, "vectors[0]"),
        "metadata size": (*write(metadata=[{"a": "x" * limits.METADATA_BYTES}]), 422, "metadata[0]"),
        "metadata levels": (*write(metadata=[_nested("a", limits.METADATA_LEVELS + 1, 1)]), 422, "levels"),
        "filter levels": (*query(filter=_nested("$not", limits.FILTER_LEVELS, {"a": 1})), 422, "levels"),
        "filter conditions": (*query(filter={"$or": [{"a": 1}] * (limits.FILTER_CONDITIONS + 1)}), 422, "conditions"),
        "filter values": (*query(filter={"a": {"$in": [1] * (limits.FILTER_VALUES + 1)}}), 422, "values"),
        "huge filter": ("/query", b'{"vector": [1], "filter": {"a": {"$in": [%b]}}}' % lists, 422, "filter"),
        "huge metadata": ("/vectors", b'{"vectors": [[1]], "metadata": [{"a": [%b]}]}' % lists, 422, "metadata"),
        "huge vector": ("/vectors", b'{"vectors": [[%b]]}' % numbers, 422, "vectors"),
        "many empty vectors": ("/vectors", b'{"vectors": [%b]}' % lists, 422, "vectors[0] has 0 values"),
        "many fields": ("/query", b"{%b}" % b",".join(b'"%x":1' % i for i in range(repeats // 4)), 422, "fields"),
        "deep nesting": ("/query", b'{"filter": %b}' % (b"[[[" * repeats), 422, "filter"),
        "huge shape": (*write(vectors={"dtype": "float64", "shape": [2**28, 2**28], "data": ""}), 422, "shape"),
    }
