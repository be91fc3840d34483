"""When an index takes a snapshot by itself."""

import math
from typing import NamedTuple, Self


class SnapshotPolicy(NamedTuple):
    """The thresholds for automatic snapshots. They keep both their cost and the time of a restart small."""

    poll_seconds: float = 0.5  # From a change until its index is looked at.
    retry_seconds: float = 30.0
    least_log_bytes: int = 64 << 20
    row_bytes: int = 16 << 10  # Replaying a row takes about as long as loading this much of a snapshot.
    least_points: int = 1_000  # Fewer are replayed and built in no time.
    rest_factor: float = 5.0  # Unless the log is long, a snapshot waits this many times as long as the last one took.
    all_log_bytes: int = 512 << 20  # Many indexes share this, or a restart would have to replay 64 MiB for each.
    stop_seconds: float = 2.0  # For this long, a stop takes the snapshots of small indexes too.
    large_bytes: int = 1 << 20
    log_share: float = math.inf  # A log that is large, and takes more space than this share of the snapshot, is long.

    def shared_by(self, indexes: int) -> Self:
        return self._replace(least_log_bytes=min(self.least_log_bytes, self.all_log_bytes // max(1, indexes)))

    def log_is_long(self, rows: int, log_bytes: int, snapshot_bytes: int) -> bool:
        """Whether the log outweighs the snapshot. Waiting for that keeps snapshots in proportion to the writes."""
        if log_bytes > max(self.large_bytes, self.log_share * snapshot_bytes):
            return True
        return log_bytes + rows * self.row_bytes > max(self.least_log_bytes, snapshot_bytes)

    def is_worth_keeping(self, count: int, changed_points: int, has_new_structure: bool) -> bool:
        """Whether a restart would have much to replay or to build. Ask only once the index has finished building."""
        return changed_points >= max(self.least_points, count / 10) or (
            has_new_structure and count >= self.least_points
        )


# Tables keep the space of two snapshots and of the longest log, where files would give it back.
# Writers are slowed while a snapshot is overdue, so it is looked for sooner.
FOR_TABLES = SnapshotPolicy(poll_seconds=0.1, retry_seconds=10.0, log_share=0.2)
