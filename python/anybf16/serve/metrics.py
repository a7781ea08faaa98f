"""What /metrics reports, in Prometheus's form."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from anybf16._core import Scheduler

# By the scheduler's own names.
_GAUGES = {
    "running": "Texts that take part in steps",
    "waiting": "Texts that wait for a place or for memory",
    "cache_bytes": "The most memory that the caches hold",
    "has_draft": "Whether a 4-bit copy of the model guesses tokens",
}
_COUNTERS = {
    "steps": "Steps of the model",
    "prompt_tokens": "Tokens of prompts",
    "reused_tokens": "Tokens of prompts that another text had read",
    "generated_tokens": "Tokens of answers",
    "guessed_tokens": "Tokens that were guessed",
    "right_guesses": "Guesses that were right",
}
_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600)


class Metrics(Collector):
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self.registry = registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        self.errors = Counter("anybf16_errors", "Refused or failed", ["status"], registry=registry)
        self.seconds = Histogram(
            "anybf16_request_seconds", "Of accepted requests", buckets=_SECONDS, registry=registry
        )

    def collect(self) -> Iterator[Metric]:
        counts = self._scheduler.counts
        for name, meaning in _GAUGES.items():
            yield GaugeMetricFamily(f"anybf16_{name}", meaning, getattr(counts, name))
        for name, meaning in _COUNTERS.items():
            yield CounterMetricFamily(f"anybf16_{name}", meaning, getattr(counts, name))
