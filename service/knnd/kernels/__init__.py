"""The compiled inner loops: all of the package's Numba code. Kernels cannot allocate, so callers pass every buffer.

A search has two steps. A tree, a quantised scan or a graph finds *candidates* with fast, inexact arithmetic. Then
`rerank` computes their exact distances and offers them to a *collector*, which keeps each query's nearest. A query's
*bound* is its k-th distance so far, or its radius: whatever is provably further away is skipped.

A *row* is a point's place in the index's table. It is *hidden* if the point was deleted before the reader's view was
taken, and *allowed* if it passes the filter.
"""
