"""The top of a tree, for people to look at."""

from typing import Any

import numpy as np

from knnd.kernels.simd import LANES
from knnd.model.arrays import Floats
from knnd.search.protocol import Structure
from knnd.search.tree.structure import Tree

_ORDERS = {"manhattan": 1.0, "chebyshev": np.inf}


def describe_tree(structure: Structure, depth: int) -> dict[str, Any]:
    """The halvings down to `depth`. Under cosine and haversine, they are halvings of the unit sphere."""
    if not isinstance(structure, Tree) or structure.plan.algorithm == "brute":
        root = {"size": structure.count, "children": []}
        return {"algorithm": structure.plan.algorithm, "space": "coordinates", "root": root}
    space = "unit_sphere" if structure.space.metric in ("cosine", "haversine") else "coordinates"
    root = _Describer(structure).node(0, len(structure.cuts.axes), depth)
    return {"algorithm": structure.plan.algorithm, "space": space, "root": root}


class _Describer:
    def __init__(self, tree: Tree) -> None:
        self._tree, self._allowed = tree, tree.allowed_places()
        self._units = np.array(tree.space.divisors or np.ones(len(tree.transform.centre)))

    def node(self, first: int, last: int, depth: int) -> dict[str, Any]:
        nodes, cuts, transform = self._tree.nodes, self._tree.cuts, self._tree.transform
        start, stop = first * nodes.leaf_blocks, last * nodes.leaf_blocks
        node: dict[str, Any] = {"size": int(np.count_nonzero(self._allowed[start * LANES : stop * LANES]))}
        if nodes.has_balls:
            node |= self._ball(nodes.points.reshape(-1, len(transform.centre), LANES)[start:stop])
        if last - first == 1:
            return {**node, "children": []}
        cut = first + (1 << (last - first - 1).bit_length() - 1)
        if not nodes.has_balls:
            axis = int(cuts.axes[cut])
            value = (float(cuts.values[cut]) / transform.scale + transform.centre[axis]) * self._units[axis]
            node |= {"axis": axis, "value": float(value)}
        halves = ((first, cut), (cut, last)) if depth > 0 else ()
        return {**node, "children": [self.node(*half, depth - 1) for half in halves]}

    def _ball(self, blocks: Floats) -> dict[str, Any]:
        """The centre is in the units of the vectors, the radius in those of distances (chords on the sphere)."""
        space, transform = self._tree.space, self._tree.transform
        centre = blocks.mean(axis=(0, 2), dtype=np.float64)
        gaps = blocks - centre[:, None].astype(blocks.dtype)
        widest = float(np.abs(gaps).max()) or 1.0
        gaps /= widest
        order = min(space.p, 1e30) if space.p else _ORDERS.get(space.metric, 2)
        radius = widest * float(np.linalg.norm(gaps, order, axis=1).max())
        return {
            "centre": ((centre / transform.scale + transform.centre) * self._units).tolist(),
            "radius": radius / transform.scale,
        }
