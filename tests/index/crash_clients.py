"""Clients that keep a server busy until it dies, and know what it may hold afterwards."""

import itertools
import random

import numpy as np

from knnd.model import packed


class Writer:
    """Sends one request at a time. `known` is what was acknowledged, and `hoped` includes the request under way."""

    def __init__(self, name, seed):
        self.name, self.path = name, f"/indexes/{name}"
        self.rng, self.versions = random.Random(seed), itertools.count()
        self.known = self.hoped = {}
        self.acknowledged = 0

    def step(self, http):
        self.hoped, method, path, options = self.next_request(next(self.versions))
        response = http.request(method, path, **options)
        assert response.is_success, response.text
        self.known = self.hoped
        self.acknowledged += 1

    def check(self, http):
        found = self.read(http)
        assert found in (self.known, self.hoped)
        self.known = self.hoped = found

    def next_request(self, version):
        raise NotImplementedError

    def read(self, http):
        raise NotImplementedError


class PointWriter(Writer):
    """Owns some ids of an index that others write to as well. Its model maps each to (first coordinate, label)."""

    def __init__(self, name, seed, dimension, batch):
        super().__init__(name, seed)
        self.owner, self.dimension, self.batch = seed, dimension, batch

    def next_request(self, version):
        path, kind = (
            f"{self.path}/vectors",
            self.rng.choice(["write"] * 3 + ["move", "label", "delete", "purge", "replace", "update"]),
        )
        if kind in ("write", "replace") or not self.known:
            ids = [f"{self.owner}-{number}" for number in self.rng.sample(range(3 * self.batch), self.batch)]
            metadata = [{"owner": self.owner, "label": version}] * len(ids)
            body = {"ids": ids, "vectors": self.vectors(len(ids), version), "metadata": metadata}
            if kind == "replace":
                body |= {"replace": {"owner": self.owner}, "merge": True, "if_newer": "label", "ttl": 3_600}
            kept = {} if kind == "replace" else self.known
            return kept | dict.fromkeys(ids, (version, version)), "POST", path, {"json": body}
        ids = self.rng.sample(list(self.known), min(len(self.known), 5))
        if kind == "move":
            moved = {each: (version, self.known[each][1]) for each in ids}
            return self.known | moved, "POST", path, {"json": {"ids": ids, "vectors": self.vectors(len(ids), version)}}
        if kind == "label":
            labelled = {ids[0]: (self.known[ids[0]][0], version)}
            return self.known | labelled, "PATCH", f"{path}/{ids[0]}", {"json": {"metadata": {"label": version}}}
        if kind == "update":
            updated = {each: (self.known[each][0], version) for each in ids}
            body = {"ids": ids, "filter": {"owner": self.owner}, "metadata": {"label": version}}
            return self.known | updated, "POST", f"{path}/update", {"json": body}
        body = {"ids": ids}
        if kind == "purge":
            label = self.known[ids[0]][1]
            ids = [each for each, (_, other) in self.known.items() if other == label]
            body = {"filter": {"owner": self.owner, "label": label}}
        left = {each: value for each, value in self.known.items() if each not in ids}
        return left, "POST", f"{path}/delete", {"json": body}

    def vectors(self, count, version):
        vectors = np.random.default_rng(version).random((count, self.dimension))
        vectors[:, 0] = version
        return packed.pack(vectors)

    def read(self, http):
        return listed(http, self.path, {"owner": self.owner})


class RetryingWriter:
    """Appends points without ids to an index of its own, and sends a write again until it has an answer."""

    def __init__(self, name):
        self.path, self.acknowledged = f"/indexes/{name}", 0

    def step(self, http):
        self.send(http, self.acknowledged)
        self.acknowledged += 1

    def send(self, http, number):
        body, headers = {"vectors": [[number, 0]], "labels": [number]}, {"Idempotency-Key": f"write-{number}"}
        answer = http.post(f"{self.path}/vectors", json=body, headers=headers).raise_for_status().json()
        assert answer == {"ids": [number], "count": number + 1}

    def check(self, http):
        self.step(http)  # The one that the kill cut off.
        for number in {0, *range(max(0, self.acknowledged - 3), self.acknowledged)}:
            self.send(http, number)
        assert listed(http, self.path, None) == {number: (number, number) for number in range(self.acknowledged)}


class IndexWriter(Writer):
    """Creates, fills, replaces and drops an index. Its model is None while there is none."""

    def __init__(self, name, seed, backup, backed_up):
        super().__init__(name, seed)
        self.backup, self.backed_up = backup, backed_up
        self.known = self.hoped = None

    def next_request(self, version):
        kind = self.rng.choice(["write", "write", "restore", "drop"])
        if kind == "restore":
            return self.backed_up, "PUT", f"{self.path}/snapshot?replace=true", {"content": self.backup}
        if self.known is None:
            return {}, "POST", "/indexes", {"json": {"name": self.name, "dimension": 2}}
        if kind == "drop":
            return None, "DELETE", self.path, {}
        body = {"ids": ["late"], "vectors": [[version, 0]], "labels": [version]}
        return self.known | {"late": (version, version)}, "POST", f"{self.path}/vectors", {"json": body}

    def read(self, http):
        return None if http.get(self.path).status_code == 404 else listed(http, self.path, None)


def listed(http, path, where):
    page = http.post(f"{path}/vectors/list", json={"filter": where, "limit": 10_000, "packed": True})
    page = page.raise_for_status().json()
    if not page["ids"]:
        return {}
    values = zip(
        packed.unpack(page["vectors"])[:, 0].tolist(), (each["label"] for each in page["metadata"]), strict=True
    )
    return dict(zip(page["ids"], values, strict=True))
