from tests.cluster import sandbox

collect_ignore = [] if sandbox.is_inside() else ["on_ray"]
