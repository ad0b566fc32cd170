"""`apihog run`, night after night, on a synthetic account. `--now` stands in for the clock."""

import json
import socket
from itertools import groupby

import pytest
from support import incident
from support.cloudtrail import ACCOUNT, calls
from support.fault_proxy import Fault
from support.incident import CULPRIT, FLEET, day_of_traffic, midnight
from support.programs import wait_until
from support.totals import assert_stored, from_apihog, from_duckdb, of_records

RUNAWAY = 400


class Job:
    """Night N runs at 06:00 after day N, whose data has then been delivered."""

    def __init__(self, apihog, place, trail, webhook):
        self.apihog, self.place, self.trail, self.webhook = apihog, place, trail, webhook
        self.records = []
        apihog.env["TEAM_WEBHOOK"] = webhook.url

    def configure(self, source, *tables):
        self.source = source
        key = {"trail": "AWSLogs/", "hourly": "exports/", "snapshot": "export.csv"}[source]
        self.apihog.configure(
            f"store = '{self.place.url('store')}'",
            f"[run]\nreports = '{self.place.url('reports')}'",
            "[notify]\nwebhook_env = 'TEAM_WEBHOOK'",
            f"[[source]]\nname = 'ci-account'\nurl = '{self.place.url(key)}'",
            *tables,
        )

    def deliver(self, day, rows):
        if self.source == "snapshot":
            self.place.put("export.csv", incident.as_snapshot(rows), modified=midnight(day + 1, 0.5))
        elif self.source == "hourly":
            self.place.put(f"exports/{midnight(day)[:10]}.csv", incident.as_hourly_counts(rows))
        else:
            for _, of_hour in groupby(rows, lambda row: row.hour):
                records = incident.as_records(of_hour)
                self.trail.deliver(records)
                self.records += records
            self.place.receive(self.trail)

    def command(self, day):
        return "run", "--now", midnight(day + 1, 6)

    def run(self, day, *args, expect=0):
        """Gives the statuses that the webhook took."""
        told = len(self.changes())
        self.last = self.apihog.run(*self.command(day), *args, expect=expect)
        return [change["status"] for change in self.changes()[told:]]

    def night(self, day, runaway=0, *args, expect=0):
        self.deliver(day, day_of_traffic(day, runaway))
        return self.run(day, *args, expect=expect)

    def changes(self):
        return [change for message in self.webhook.delivered for change in message["changes"]]

    def report(self):
        return json.loads(self.place.get("reports/latest/report.json"))


@pytest.fixture
def job_anywhere(apihog, place, trail, webhook):
    return Job(apihog, place, trail, webhook)


@pytest.fixture
def job_on_s3(apihog, s3, trail, webhook):
    return Job(apihog, s3, trail, webhook)


@pytest.fixture
def job(apihog, local, trail, webhook):
    """On disk, with hourly counts of two healthy days waiting."""
    job = Job(apihog, local, trail, webhook)
    job.configure("hourly")
    for day in range(2):
        job.deliver(day, day_of_traffic(day))
    return job


@pytest.mark.parametrize("source", ["trail", "snapshot"])
def test_seven_nights_of_one_incident_send_one_new_and_one_resolved(apihog, job_anywhere, source):
    job, told, statuses = job_anywhere, [], []
    job.configure(source)
    for day, runaway in enumerate([0, 0, RUNAWAY, RUNAWAY + 30, RUNAWAY - 20, 0, 0]):
        told.append(job.night(day, runaway))
        statuses.append([(it["id"], it["status"]) for it in job.report()["findings"]])
        assert bool(job.last.stdout) == bool(told[-1])

    assert told == [[], [], ["new"], [], [], ["resolved"], []]
    new, resolved = job.changes()
    assert new["id"] == resolved["id"]
    assert statuses[:5] == [[], [], *([(new["id"], status)] for status in ["new", "ongoing", "ongoing"])]
    # `text` is all that Slack needs.
    assert [CULPRIT in message["text"] for message in job.webhook.delivered] == [True, True]
    if source == "trail":
        assert_stored(apihog, job.place, of_records(job.records))


class TestSources:
    def test_a_night_with_nothing_new_fetches_no_log_file(self, job_on_s3):
        job = job_on_s3
        job.configure("trail")
        job.deliver(0, day_of_traffic(0, hours=range(20, 24)))
        job.run(0)
        assert len(job.place.proxy.log_files_fetched()) == 4
        job.place.proxy.requests.clear()

        assert job.run(0) == []
        assert job.place.proxy.log_files_fetched() == []

    @pytest.mark.parametrize("since", ["", "since = '24h'"], ids=["default", "longer-than-since"])
    def test_missed_nights_are_caught_up(self, apihog, job_anywhere, since):
        job = job_anywhere
        job.configure("trail", since)
        for day in range(5):
            job.deliver(day, day_of_traffic(day, hours=[22]))
            if day in (0, 4):
                job.run(day)

        assert_stored(apihog, job.place, of_records(job.records))

    def test_a_file_that_lands_in_a_folder_three_days_old_is_found_within_a_week(self, apihog, job_anywhere):
        job = job_anywhere
        job.configure("trail")
        for day in range(4):
            job.deliver(day, day_of_traffic(day, hours=[22]))
        job.run(3)
        job.deliver(0, day_of_traffic(0, hours=[21]))
        job.deliver(10, day_of_traffic(10, hours=[22]))
        job.run(10)

        assert_stored(apihog, job.place, of_records(job.records))

    def test_zero_rows_is_explained(self, job_on_s3):
        job_on_s3.configure("trail")
        job_on_s3.run(0, expect=2)
        assert "ci-account" in job_on_s3.last.stderr
        assert "no log file" in job_on_s3.last.stderr

    def test_one_broken_source_does_not_stop_another(self, job):
        job.configure("hourly", "[[source]]\nname = 'lost'\nurl = 'no-such-folder'")
        assert "new" in job.night(2, RUNAWAY, expect=3)
        assert "no-such-folder" in job.last.stderr

    def test_retention_prunes_and_pruned_days_are_not_fetched_again(self, apihog, job_on_s3):
        job, store = job_on_s3, job_on_s3.place
        job.configure("trail", "[retention]\ncalls = '2d'\nrollups = '30d'")
        for day in range(5):
            job.deliver(day, day_of_traffic(day, hours=[22]))
        job.run(4)
        for key in store.keys("store/ledger/"):
            store.delete(key)
        store.proxy.requests.clear()
        job.run(4)

        assert sorted(key.split("/")[-2] for key in store.proxy.log_files_fetched()) == ["13", "14"]
        assert from_duckdb(store) == of_records(it for it in job.records if it["eventTime"] >= midnight(3))
        assert from_apihog(apihog) == of_records(job.records)


class TestOnS3:
    @pytest.fixture
    def job(self, job_on_s3):
        job_on_s3.configure("hourly")
        for day in range(3):
            job_on_s3.deliver(day, day_of_traffic(day, RUNAWAY if day == 2 else 0))
        return job_on_s3

    def test_the_job_needs_no_disk_of_its_own(self, apihog, job, tmp_path):
        for day, runaway, told in [(2, RUNAWAY, ["new"]), (3, RUNAWAY, [])]:
            apihog.env["HOME"] = str(tmp_path / f"pod-{day}")
            assert job.night(day, runaway) == told

        assert sorted(path.name for path in apihog.folder.iterdir()) == ["apihog.toml", "home"]
        first, second, latest = (job.place.contents(f"reports/{it}/") for it in ["2026-03-13", "2026-03-14", "latest"])
        assert first != second == latest
        assert CULPRIT.encode() in latest["report.html"]
        assert latest[f"finding-{job.changes()[0]['id']}.png"].startswith(b"\x89PNG")
        assert job.place.url("reports/2026-03-13/") in job.webhook.delivered[0]["text"]

    def test_two_jobs_at_once_tell_once(self, apihog, job):
        for process in [apihog.start(*job.command(2)) for _ in range(2)]:
            _, stderr = process.communicate(timeout=120)
            assert process.returncode == 0, stderr
        job.night(3, RUNAWAY)
        assert [change["status"] for change in job.changes()] == ["new"]

    @pytest.mark.parametrize("stuck_at", ["state/findings", "reports/"])
    def test_a_job_that_died_neither_blocks_the_next_night_nor_loses_its_news(self, apihog, job, stuck_at):
        job.place.proxy.inject(Fault.STALL, method="PUT", key=stuck_at)
        doomed = apihog.start(*job.command(2))
        wait_until(job.place.proxy.faults, "the write to stall")
        doomed.kill()

        assert job.night(3, RUNAWAY) == ["new"]

    def test_lost_replies_to_writes_of_the_journal_lose_no_news(self, job):
        job.place.proxy.inject(Fault.LOST_REPLY, method="PUT", key="state/findings", times=3)
        assert job.run(2) == ["new"]
        assert job.run(2) == []
        assert len(job.place.proxy.faults()) == 3

    def test_reports_that_cannot_be_written_fail_the_run_and_lose_no_news(self, job):
        job.place.proxy.inject(Fault.STORAGE_FULL, method="PUT", key="reports/", times=None)
        told = job.run(2, expect=2)
        job.place.proxy.heal()
        assert told + job.night(3, RUNAWAY) == ["new"]


class TestLifeOfAFinding:
    @pytest.mark.parametrize("source", ["hourly", "snapshot"])
    def test_worse_resolved_and_reopened_keep_one_id(self, job, source):
        job.configure(source)
        rates = [RUNAWAY, RUNAWAY * 20, RUNAWAY * 20, 0, 0, RUNAWAY]
        told = [job.night(day, runaway) for day, runaway in enumerate(rates, 2)]

        assert told == [["new"], ["worse"], [], ["resolved"], [], ["reopened"]]
        assert len({change["id"] for change in job.changes()}) == 1

    def test_an_incident_that_outlasts_its_history_stays_open(self, job):
        assert job.night(2, RUNAWAY) == ["new"]
        for day in range(3, 40):
            job.deliver(day, day_of_traffic(day, RUNAWAY))
        assert job.run(39) == []

    def test_fail_on_exits_1(self, job):
        assert job.night(2, RUNAWAY, "--fail-on", "warning", expect=1) == ["new"]

    def test_latest_drops_the_files_of_a_finding_that_is_gone(self, job):
        job.night(2, RUNAWAY)
        assert job.place.keys("reports/latest/finding-")
        for day in range(3, 7):
            job.deliver(day, day_of_traffic(day))
        assert job.run(6) == ["resolved"]
        assert job.place.keys("reports/latest/finding-") == []


class TestMissingData:
    @pytest.mark.parametrize("source", ["hourly", "snapshot"])
    def test_a_stale_source_is_loud_exits_3_and_resolves_nothing(self, job, source):
        job.configure(source)
        assert job.night(2, RUNAWAY) == ["new"]

        for day, told in [(4, ["stale"]), (8, [])]:
            assert job.run(day, expect=3) == told
            assert "warning: The source ci-account is stale" in job.last.stderr
            assert "stale" in job.report()["notes"][0]

        assert job.night(9, RUNAWAY) == ["recovered"]

    def test_last_night_s_bytes_served_again_are_stale(self, job):
        job.configure("snapshot")
        job.night(2, RUNAWAY)
        job.deliver(4, day_of_traffic(2, RUNAWAY))
        assert job.run(4, expect=3) == ["stale"]

    def test_an_empty_export_resolves_nothing(self, job):
        job.configure("snapshot")
        job.night(2, RUNAWAY)
        job.deliver(3, [])
        assert "resolved" not in job.run(3, expect=3)

    def test_an_account_that_drops_out_of_a_source_resolves_nothing(self, job):
        job.night(2, RUNAWAY)
        for day in range(3, 7):
            counts = incident.as_hourly_counts(day_of_traffic(day))
            job.place.put(f"exports/{day}.csv", counts.replace(ACCOUNT.encode(), b"444455556666"))
        assert "resolved" not in job.run(6, expect=None)
        assert job.changes()[0]["id"] in json.dumps(job.report())

    def test_a_region_whose_files_stop_resolves_nothing(self, job):
        job.configure("trail")
        for day in range(4):
            if day < 2:
                job.deliver(day, day_of_traffic(day, RUNAWAY * day))
            job.trail.deliver(calls(240, midnight(day), every=360, awsRegion="eu-west-1"))
            job.place.receive(job.trail)
            if day == 1:
                assert job.run(day) == ["new"]
        assert "resolved" not in job.run(3, expect=None)

    def test_unreadable_files_resolve_nothing(self, job_on_s3):
        job = job_on_s3
        job.configure("hourly")
        assert job.night(2, RUNAWAY) == ["new"]
        job.place.proxy.inject(Fault.ARCHIVED, method="GET", key="exports/", times=None)
        assert "resolved" not in job.night(3, RUNAWAY, expect=3)
        assert "archived" in job.last.stderr


class TestWebhook:
    def test_a_failed_notification_is_sent_by_the_next_run_and_only_once(self, job, webhook):
        webhook.failing_with = 500
        assert job.night(2, RUNAWAY, expect=3) == []
        assert "webhook" in job.last.stderr
        assert len(webhook.refused) >= 1
        assert job.report()["findings"]

        webhook.failing_with = None
        assert job.night(3, RUNAWAY) == ["new"]
        assert job.night(4, RUNAWAY) == []

    @pytest.mark.parametrize("trouble", ["none", "status", "closed-port", "malformed"])
    def test_its_url_is_never_printed_or_stored(self, apihog, job, webhook, trouble):
        # Bound and not listening, so it refuses connections.
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            webhook.failing_with = 403 if trouble == "status" else None
            apihog.env["TEAM_WEBHOOK"] = {
                "closed-port": f"http://127.0.0.1:{closed.getsockname()[1]}/{webhook.SECRET}",
                "malformed": f"{webhook.url} with spaces",
            }.get(trouble, webhook.url)
            job.night(2, RUNAWAY, expect=0 if trouble == "none" else 3)

        assert webhook.SECRET not in job.last.stdout + job.last.stderr
        assert [key for key, body in job.place.contents("").items() if webhook.SECRET.encode() in body] == []

    @pytest.mark.parametrize("line", ["webhook_env = '{}'", "webhook = '{}'", "webhook_env = {}"])
    def test_a_url_put_in_the_config_by_mistake_is_refused_and_not_printed(self, apihog, webhook, line):
        apihog.configure("[notify]", line.format(webhook.url))
        refused = apihog.run("run", expect=2)
        assert "apihog.toml" in refused.stderr
        assert webhook.SECRET not in refused.stderr

    def test_an_unset_variable_is_named(self, apihog, job):
        del apihog.env["TEAM_WEBHOOK"]
        job.run(1, expect=2)
        assert "TEAM_WEBHOOK" in job.last.stderr


class TestMutes:
    @staticmethod
    def mute(job, where=f"caller={FLEET}"):
        job.configure(
            "hourly", f"[[mute]]\nwhere = ['{where}']\nreason = 'known bug'\nexpires = 2026-03-15\nmax_per_hour = 1000"
        )

    def test_a_muted_caller_stays_on_the_leaderboard_and_is_heard_after_the_expiry(self, job):
        self.mute(job)
        assert job.night(2, RUNAWAY, "--fail-on", "warning") == []
        (finding,), (account,) = job.report()["findings"], job.report()["accounts"]
        assert "known bug" in finding["muted"]
        assert FLEET in account["callers"][0]["caller"]
        assert account["callers"][0]["calls"] >= 24 * RUNAWAY

        assert job.night(3, RUNAWAY) == []
        assert job.night(4, RUNAWAY) == ["new"]

    def test_it_is_heard_on_the_night_that_it_passes_the_ceiling(self, job):
        self.mute(job)
        assert job.night(2, RUNAWAY) == []
        assert job.night(3, 1300) == ["new"]

    def test_a_mute_covers_only_its_scope(self, job):
        self.mute(job, "operation=iam.*")
        assert job.night(2, RUNAWAY) == ["new"]

    def test_muting_an_open_finding_does_not_resolve_it(self, job):
        assert job.night(2, RUNAWAY) == ["new"]
        self.mute(job)
        assert job.night(3, RUNAWAY) == []


@pytest.mark.parametrize(
    ("config", "key"),
    [
        ("stoer = 'store'", "stoer"),
        ("[run]\nreprots = 'reports'", "reprots"),
        ("[retention]\ncall = '9d'", "call"),
        ("[[source]]\nname = 'a'\nurl = 'logs'\nstale_afetr = '2d'", "stale_afetr"),
        ("[[source]]\nname = 'a'\nurl = 'logs'\naws.role = 'x'", "role"),
        ("[[source]]\nname = 'a'\nathena = { table = 'a.b', work_group = 'x' }", "work_group"),
        ("[[mute]]\nwhere = ['caller=a']\nexpires = 2026-03-15", "reason"),
        ("[[mute]]\nwhere = ['caller=a']\nreason = 'known bug'", "expires"),
    ],
    ids=lambda value: value if value.isidentifier() else "",
)
def test_a_wrong_or_missing_config_key_is_an_error_that_names_it(apihog, config, key):
    apihog.configure(config)
    assert f"`{key}`" in apihog.run("run", expect=2).stderr
