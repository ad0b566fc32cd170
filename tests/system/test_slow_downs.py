"""Services that ask for patience or refuse, and an analysis that is cut short. All data is synthetic."""

import signal
import time
from email.utils import formatdate
from urllib.parse import quote

import pytest
from support import incident
from support.cloudtrail import calls, log_file
from support.fault_proxy import Fault
from support.programs import wait_until
from support.totals import assert_stored, from_apihog, of_records
from support.webhook import Webhook
from support.website import Website

T = "2026-03-18T04:00:00Z"
RECORDS = calls(200, T)
# Far longer than the first wait of a client that ignores it.
WAIT = 2


class TestS3:
    @pytest.mark.parametrize("key", ["", ".json.gz"], ids=["every-request", "once-downloads-begin"])
    def test_five_seconds_of_slow_down_lose_no_file(self, apihog, s3, trail, key):
        for record in RECORDS:
            trail.deliver([record])
        s3.receive(trail)
        s3.proxy.inject(Fault.SLOW_DOWN, key=key, times=None, seconds=5)

        tally = apihog.json("ingest", s3.url("AWSLogs/"), "--store", s3.url("store"))

        assert (tally["files_read"], tally["stored"], tally["warnings"]) == (200, 200, [])
        # It backs off: no request is sent more than a few times.
        assert 2 <= len(s3.proxy.faults()) <= 1000
        assert_stored(apihog, s3, of_records(RECORDS))

    @pytest.mark.parametrize(("method", "key"), [("GET", "log.json.gz"), ("PUT", "store/calls/")])
    def test_retry_after_is_waited_out(self, apihog, s3, method, key):
        s3.put("log.json.gz", log_file(RECORDS))
        s3.proxy.inject(Fault.SLOW_DOWN, method=method, key=key, retry_after=str(WAIT))

        assert apihog.json("ingest", s3.url("log.json.gz"), "--store", s3.url("store"))["stored"] == 200

        refused, again = (it for it in s3.proxy.requests if it.method == method and key in it.key)
        assert again.arrived - refused.arrived >= WAIT


class TestConflicts:
    """S3 answers 409 to a write that meets another. One with no condition has no race to lose, so must be repeated."""

    @pytest.fixture(params=["reports/latest/report.json", "store/rollups/"])
    def key(self, request, apihog, s3):
        s3.put("log.json.gz", log_file(RECORDS))
        apihog.configure(
            f"store = '{s3.url('store')}'",
            f"[run]\nreports = '{s3.url('reports')}'",
            f"[[source]]\nname = 'log'\nurl = '{s3.url('log.json.gz')}'",
        )
        return request.param

    def test_a_write_is_retried(self, apihog, s3, key):
        s3.proxy.inject(Fault.CONFLICT, method="PUT", key=key, times=2)

        apihog.run("run", "--now", "2026-03-18T06:00:00Z")

        refused = [request for request in s3.proxy.requests if request.fault]
        assert len(refused) == 2
        assert not any({"if-match", "if-none-match"} & request.headers.keys() for request in refused)
        assert {request.key for request in refused} <= set(s3.keys(key))

    def test_one_that_persists_is_an_error(self, apihog, s3, key):
        s3.proxy.inject(Fault.CONFLICT, method="PUT", key=key, times=None)

        failed = apihog.run("run", "--now", "2026-03-18T06:00:00Z", expect=None)

        assert failed.returncode in (2, 3)
        assert f"cannot write {s3.url(key)}" in failed.stderr
        assert "OperationAborted" in failed.stderr


class TestUrls:
    @pytest.fixture
    def website(self):
        with Website() as site:
            site.body = log_file(RECORDS)
            yield site

    def test_retry_after_in_seconds_is_waited_out(self, apihog, website):
        website.faults, website.retry_after = [429], str(WAIT)

        assert from_apihog(apihog, f"{website.url}/log") == of_records(RECORDS)

        refused, again = website.arrivals
        assert again - refused >= WAIT

    def test_retry_after_as_a_date_is_waited_out(self, apihog, website):
        # A date has whole seconds, so this one is at least WAIT away.
        earliest = time.monotonic() + WAIT
        website.faults, website.retry_after = [503], formatdate(time.time() + WAIT + 1, usegmt=True)

        assert from_apihog(apihog, f"{website.url}/log") == of_records(RECORDS)

        _, again = website.arrivals
        assert again >= earliest


class TestWebhook:
    NIGHT = ("run", "--now", incident.midnight(3, 6))

    @pytest.fixture(autouse=True)
    def one_new_finding(self, apihog, local, webhook):
        for day, runaway in enumerate([0, 0, 400]):
            local.put(f"{day}.csv", incident.as_hourly_counts(incident.day_of_traffic(day, runaway)))
        apihog.env["TEAM_WEBHOOK"] = webhook.url
        apihog.configure("[notify]\nwebhook_env = 'TEAM_WEBHOOK'", f"[[source]]\nname = 'ci'\nurl = '{local.url()}'")

    @staticmethod
    def told(webhook):
        return [change["status"] for message in webhook.delivered for change in message["changes"]]

    def test_retry_after_is_waited_out_and_the_notice_arrives_once(self, apihog, webhook):
        webhook.retry_after = [str(WAIT)]

        apihog.run(*self.NIGHT)
        assert self.told(webhook) == ["new"]
        apihog.run(*self.NIGHT)

        refused, taken = webhook.arrivals
        assert taken - refused >= WAIT

    def test_a_wait_of_an_hour_is_left_to_the_next_run(self, apihog, webhook):
        webhook.retry_after = ["3600"]

        assert "429 (rate_limited)" in apihog.run(*self.NIGHT, expect=3, timeout=30).stderr
        assert len(webhook.arrivals) == 1

        apihog.run("run", "--now", incident.midnight(3, 8))
        assert self.told(webhook) == ["new"]

    @pytest.mark.parametrize(
        "reason",
        [
            "channel_not_found",
            f"channel_not_found for POST /{Webhook.SECRET}",
            f'{{"error": "channel_not_found", "path": "\\/{Webhook.SECRET}"}}',
            f"channel_not_found at {quote(f'/{Webhook.SECRET}', safe='')}",
            f"channel_not_found <pre>Cannot POST &#x2F;{Webhook.SECRET}</pre>",
        ],
        ids=["alone", "with-the-path", "in-json", "percent-encoded", "in-html"],
    )
    def test_its_reason_for_refusing_is_shown_without_its_secret(self, apihog, webhook, reason):
        webhook.failing_with, webhook.reason = 404, reason

        refused = apihog.run(*self.NIGHT, expect=3)

        assert "channel_not_found" in refused.stderr
        assert webhook.SECRET not in refused.stdout + refused.stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=lambda ending: ending.name)
def test_an_analysis_that_is_cut_short_leaves_no_temporary_file(apihog, s3, tmp_path, ending):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    for name in ["a", "b"]:
        s3.put(f"logs/{name}.json.gz", log_file(calls(200, T)))
    s3.proxy.inject(Fault.STALL, method="GET", key="logs/b.json.gz")

    process = apihog.start("analyze", s3.url("logs/"), env={"TMPDIR": str(temporary)})
    wait_until(s3.proxy.faults, "the download to stall")
    process.send_signal(ending)

    assert process.wait(30) in (-ending, 128 + ending)
    assert list(temporary.iterdir()) == []
