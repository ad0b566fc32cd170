"""Prometheus metrics, from `analyze` and beside the job's reports."""

from datetime import datetime

from support.cloudtrail import ACCOUNT, call, calls, log_file, user
from support.incident import FLEET, OPERATION, as_hourly_counts, day_of_traffic, midnight
from support.metrics import checked

START = "2026-03-18T04:00:00Z"


def of_records(apihog, records, *args):
    (apihog.folder / "log.json.gz").write_bytes(log_file(records))
    return checked(apihog.run("analyze", "log.json.gz", "--format", "prometheus", *args).stdout)


def test_calls_failures_and_throttles_are_counted_by_caller(apihog):
    records = calls(7, START) + calls(3, START, errorCode="AccessDenied") + calls(2, START, errorCode="Throttling")
    metrics = of_records(apihog, records)
    labels = {"provider": "aws", "account": ACCOUNT, "caller": "deployer"}
    counted = [metrics[name] for name in ("calls", "failed_calls", "throttled_calls")]
    assert counted == [[(labels, 12)], [(labels, 3)], [(labels, 2)]]
    assert metrics["open_findings"] == [({"severity": "critical"}, 0), ({"severity": "warning"}, 0)]


def test_labels_are_bounded_and_the_samples_still_add_up(apihog):
    names = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen", "ibis", "jay", "koi", "lynx", "mole", "newt"]
    records = [
        call(START, f"iam.Get{name.title()}", user(name, f"{111100000000 + account}"))
        for account in range(130)
        for name in names
    ]
    samples = of_records(apihog, records)["calls"]
    assert sum(value for _, value in samples) == len(records)
    assert len({labels["account"] for labels, _ in samples}) == 101
    assert sum(labels["caller"] != "(others)" for labels, _ in samples) == 100


def test_hostile_and_long_names_stay_one_label_each(apihog):
    names = ['a"} 1\napihog_open_findings{severity="critical', "back\\slash\\", "x" * 200 + "a", "x" * 200 + "b"]
    records = [call(START, f"iam.Get{'ABCD'[at]}", user(name)) for at, name in enumerate(names)]
    metrics = of_records(apihog, records)
    assert sum(value for _, value in metrics["calls"]) == 4
    assert "back\\slash\\" in {labels["caller"] for labels, _ in metrics["calls"]}
    assert max(len(labels["caller"]) for labels, _ in metrics["calls"]) <= 120
    assert sum(value for _, value in metrics["open_findings"]) == 0


def test_redaction_reaches_labels(apihog):
    assert ACCOUNT not in str(of_records(apihog, calls(3, START), "--redact"))


def test_the_job_tells_its_findings_its_sources_and_its_last_good_pass(apihog):
    rows = [row for day in range(4) for row in day_of_traffic(day, 400 if day == 3 else 0)]
    (apihog.folder / "counts.csv").write_bytes(as_hourly_counts(rows))
    source = "[[source]]\nname = 'export'\nurl = 'counts.csv'"
    apihog.configure(source)
    apihog.run("run", "--now", midnight(4, 6))
    good = [({}, datetime.fromisoformat(midnight(4, 6)).timestamp())]
    text = (apihog.folder / "reports/metrics.prom").read_text()
    metrics = checked(text)
    ((labels, _),) = metrics["finding_info"]
    assert (labels["account"], labels["operation"], FLEET in labels["caller"]) == (ACCOUNT, OPERATION, True)
    assert sum(value for _, value in metrics["open_findings"]) == 1
    assert metrics["source_age_seconds"] == [({"source": "export"}, 6 * 3600)]
    assert metrics["last_good_pass_timestamp_seconds"] == good
    assert apihog.run("analyze", "--format", "prometheus", "--now", midnight(4, 6)).stdout == text

    apihog.configure(source, "[[source]]\nname = 'gone'\nurl = 'nowhere'")
    apihog.run("run", "--now", midnight(4, 7), expect=3)
    metrics = checked((apihog.folder / "reports/metrics.prom").read_text())
    assert metrics["source_age_seconds"] == [({"source": "export"}, 7 * 3600), ({"source": "gone"}, float("inf"))]
    assert metrics["last_good_pass_timestamp_seconds"] == good
