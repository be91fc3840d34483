"""The time by which points expire and writes are forgotten. It is the wall clock, since it must outlast a restart."""

import time

now = time.time  # Call it as `clock.now()`, so that tests can set the time.
