"""Prometheus text, checked by promtool and parsed by the official client."""

import subprocess

from prometheus_client.parser import text_string_to_metric_families

from .programs import installed

Samples = list[tuple[dict[str, str], float]]


def checked(text: str) -> dict[str, Samples]:
    """Each metric's samples, by its name without `apihog_`."""
    command = [str(installed("promtool")), "check", "metrics"]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    metrics = {}
    for family in text_string_to_metric_families(text):
        assert len({str(sample.labels) for sample in family.samples}) == len(family.samples), "a series is repeated"
        metrics[family.name.removeprefix("apihog_")] = [(sample.labels, sample.value) for sample in family.samples]
    return metrics
