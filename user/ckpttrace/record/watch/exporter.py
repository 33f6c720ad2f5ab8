"""Serve the metrics of one cluster, or of several with a label each, on one port."""

from collections.abc import Mapping

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ckpttrace.record.live.analyst import ONLY
from ckpttrace.record.watch.metrics import Metrics


def serve(clusters: Mapping[str, Metrics], host: str, port: int) -> int:
    """Listen, and return the port. Another thread may go on changing `clusters`. Raises OSError."""
    registry = CollectorRegistry()
    registry.register(_Clusters(clusters))
    server, _ = start_http_server(port, host, registry)
    return server.server_port


class _Clusters(Collector):
    def __init__(self, clusters: Mapping[str, Metrics]) -> None:
        self._clusters = clusters

    def collect(self) -> list[Metric]:
        clusters = dict(self._clusters)
        if ONLY in clusters:
            return clusters[ONLY].collect()
        # The format allows each name only once, so the clusters' families are merged.
        merged: dict[str, Metric] = {}
        for label, metrics in sorted(clusters.items()):
            for family in metrics.collect():
                whole = merged.setdefault(family.name, Metric(family.name, family.documentation, family.type))
                whole.samples += [s._replace(labels={"cluster": label, **s.labels}) for s in family.samples]
        count = GaugeMetricFamily("ckpttrace_clusters", "Clusters found and not forgotten.", len(clusters))
        return [count, *merged.values()]
