from collections.abc import Iterable, Sequence

from prometheus_client.core import GaugeMetricFamily, Metric


def gauge(name: str, text: str, labels: str, rows: Iterable[Sequence[object]]) -> Metric:
    """Make a family from rows that hold the labels' values and then the number."""
    family = GaugeMetricFamily(f"bridge_{name}", text, labels=labels.split())
    for *values, number in rows:
        assert isinstance(number, int | float)
        family.add_metric([str(value or "") for value in values], number)
    return family
