"""Reading /metrics. Benchmarks use this too."""

from prometheus_client.parser import text_string_to_metric_families


def scrape(http):
    """Each sample's value, under a tuple of its name and the values of its labels."""
    families = text_string_to_metric_families(http.get("/metrics").raise_for_status().text)
    samples = [sample for family in families for sample in family.samples]
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert len(values) == len(samples), "a sample is given twice"
    return values
