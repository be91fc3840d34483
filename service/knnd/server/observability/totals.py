"""The metrics of several workers as those of one server."""

import operator
from collections.abc import Callable, Iterable

from prometheus_client import Metric
from prometheus_client.samples import Sample

# These describe one thing several times. All others add up.
_NOT_SUMMED: dict[str, Callable[[float, float], float]] = {
    "knnd_index_points": max,
    "knnd_index_log_bytes": max,
    "knnd_index_building": max,
    "knnd_index_up": min,
    "knnd_index_recall": min,
    "knnd_database_silence_seconds": max,
    "process_start_time_seconds": min,
}


def combined(reports: Iterable[Iterable[Metric]]) -> list[Metric]:
    families: dict[str, Metric] = {}
    series: dict[str, dict[object, Sample]] = {}
    for family in (family for report in reports for family in report):
        families.setdefault(family.name, Metric(family.name, family.documentation, family.type))
        combine, known = _NOT_SUMMED.get(family.name, operator.add), series.setdefault(family.name, {})
        for sample in family.samples:
            key = sample.name, *sample.labels.items()
            known[key] = sample._replace(value=combine(known[key].value, sample.value)) if key in known else sample
    for name, family in families.items():
        family.samples = list(series[name].values())
    return list(families.values())


def counters(report: Iterable[Metric]) -> list[Metric]:
    """What must outlive a worker: Prometheus would take a total that falls for a restart, and count it all again."""
    return [family for family in report if family.type in ("counter", "histogram")]
