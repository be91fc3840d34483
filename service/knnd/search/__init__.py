"""Search structures behind one protocol, and the choice between them.

`build` makes a structure over some rows, and `batch.search` sends queries through several. The inner loops are in
`knnd.kernels`, whose docstring explains candidates, reranking and bounds.
"""
