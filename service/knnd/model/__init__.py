"""What knnd's operations take and give, and the limits on them. Every door reads these definitions.

Nothing here imports Numba, so the client starts quickly.
"""
