"""`apihog athena`, against a stand-in for the API that runs the SQL on real Trino. Nothing here has run on AWS.

All data is synthetic.
"""

import json
import re
import shlex
import signal
import time

import pytest
from support import incident, queries
from support.athena import INTERNAL_ERROR, THROTTLED, UNAVAILABLE, Workgroup
from support.cloudtrail import ACCOUNT, OTHER_ACCOUNT, call, calls, correction, cross_account, role, service, user
from support.incident import CULPRIT, day_of_traffic, midnight
from support.places import LocalPlace
from support.programs import wait_until
from support.totals import from_apihog, of_records

T = "2026-03-18T04:00:00Z"
MARCH_18 = ("--since", "24h", "--until", "2026-03-19T00:00:00Z")


@pytest.fixture
def table(apihog, athena, minio, database, trail):
    apihog.use(s3=minio.url, athena=athena.url)
    return database.cloudtrail_table(trail.root)


@pytest.fixture
def delivered(trail):
    """The totals of a few calls on 18 March."""
    records = calls(30, T, every=600) + calls(4, T, "ec2.RunInstances", user("builder"), errorCode="Throttling")
    trail.deliver(records)
    return of_records(records)


@pytest.fixture
def count(apihog, table):
    return lambda *args, **options: apihog.run("athena", "--table", table, *MARCH_18, *args, **options)


def deliver_incident(trail):
    for day in range(3):
        trail.deliver(incident.as_records(day_of_traffic(day, runaway=300 if day == 2 else 0)))


def test_athena_and_local_ingest_give_the_same_leaderboard_and_culprit(apihog, table, trail):
    deliver_incident(trail)
    time = midnight(2, 4)
    repeated, corrected = calls(5, time, "iam.GetRole", role("builder", "i-0abc")), call(time)
    own_copy, owners_copy = cross_account(call(time, "s3.GetBucketAcl"), OTHER_ACCOUNT)
    not_a_call = call(time, "signin.ConsoleLogin", eventType="AwsConsoleSignIn")
    trail.deliver([*repeated, corrected, own_copy, owners_copy, not_a_call])
    trail.deliver([*repeated, correction(corrected, errorCode="AccessDenied")], at=midnight(5))
    trail.deliver(calls(6, time, "sts.AssumeRole", service("ec2"), userAgent="ec2.amazonaws.com"))
    trail.deliver(calls(7, time, userAgent='odd "agent", with\na line break', errorCode="Throttling"))
    trail.deliver([call(midnight(0, -1 / 3600)), call(midnight(3))])
    window = ("--since", midnight(0), "--until", midnight(3))

    apihog.run("athena", "--table", table, *window, "--store", "counted")
    apihog.run("ingest", trail.root, "--store", "ingested")

    def view(store):
        report = apihog.json("analyze", *window, "--store", store)
        by = "hour,account,region,caller,principal,session,source_ip,user_agent,operation,error,outcome"
        rows = apihog.json("top", "--by", by, "--limit", "0", *window, "--store", store)
        columns = ["caller", "calls", "failed", "throttled", "members"]
        return {
            "rows": sorted(json.dumps(row) for row in rows),
            "leaderboard": [[it[name] for name in columns] for each in report["accounts"] for it in each["callers"]],
            "findings": [(it["id"], it["culprit"], it["operation"], it["calls"]) for it in report["findings"]],
        }

    counted = view("counted")
    assert counted == view("ingested")
    assert [culprit["principal"] for _, culprit, _, _ in counted["findings"]] == [CULPRIT]


class TestPrint:
    def test_it_shows_the_export_of_queries_and_does_nothing_else(self, apihog, no_aws):
        printed = apihog.run("athena", "--table", "logs.trail", "--since", "24h", "--now", T, "--print").stdout

        assert printed.strip() == queries.render(
            "export.sql",
            table='"logs"."trail"',
            start="'2026-03-17T04:00:00Z'",
            end="'2026-03-18T04:00:00Z'",
            partitions="\"timestamp\" BETWEEN '2026/03/17' AND '2026/03/21'",
        )
        assert no_aws.requests == []
        assert not (apihog.folder / ".apihog").exists()

    def test_what_it_shows_is_what_runs_and_the_cost_is_told(self, count, athena, delivered):
        printed, stderr = count("--print").stdout, count().stderr
        (execution,) = athena.executions
        assert execution.sql == printed.strip()
        assert f"scanned {execution.result.bytes_scanned:,} bytes" in stderr


class TestQuoting:
    @pytest.mark.parametrize("text", ["o'brien", "' OR '1'='1", "100%_", "{{table}} \\ -- needs addendum"])
    def test_a_caller_is_only_ever_text(self, count, trail, delivered, text):
        trail.deliver(calls(3, T, "ec2.DescribeVpcs", userAgent=f"tool ({text})"))
        rows = json.loads(count("--drill-down", text, "--format", "json").stdout)
        assert [(row["operation"], row["calls"]) for row in rows] == [("ec2.DescribeVpcs", 3)]

    def test_a_table_is_only_ever_a_name(self, apihog, table, delivered):
        stderr = apihog.run("athena", "--table", f'{table}" --', *MARCH_18, expect=2).stderr
        assert "TABLE_NOT_FOUND" in stderr

    def test_accounts_pick_partitions_and_are_only_ever_text(self, apihog, table, database, organisation_trail):
        wanted = calls(3, T, identity=user("deployer", OTHER_ACCOUNT))
        organisation_trail.deliver(wanted)
        organisation_trail.deliver(calls(5, T, identity=user("deployer", ACCOUNT)))
        organisation = database.organisation_table(organisation_trail.root)

        apihog.run("athena", "--table", organisation, *MARCH_18, "--accounts", f"{OTHER_ACCOUNT},x') OR ('1'='1")

        assert from_apihog(apihog) == of_records(wanted)


class TestWhileItRuns:
    @pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
    def test_ctrl_c_or_a_scheduler_s_stop_cancels_the_query(self, apihog, athena, table, stop):
        athena.hold()
        process = apihog.start("athena", "--table", table, *MARCH_18)
        wait_until(lambda: "GetQueryExecution" in athena.actions, "the first poll")

        process.send_signal(stop)
        _, stderr = process.communicate(timeout=20)

        assert process.returncode == 2
        assert [execution.state for execution in athena.executions] == ["CANCELLED"]
        assert "cancelled" in stderr

    def test_ctrl_c_ends_a_nightly_run_too(self, apihog, athena, table):
        apihog.configure(*(f"[[source]]\nname = '{name}'\nathena.table = '{table}'" for name in ["first", "second"]))
        athena.hold()
        process = apihog.start("run", "--now", T)
        wait_until(lambda: "GetQueryExecution" in athena.actions, "the first poll")

        process.send_signal(signal.SIGINT)
        wait_until(lambda: process.poll() is not None or len(athena.executions) > 1, "the run to end")

        assert [execution.state for execution in athena.executions] == ["CANCELLED"]

    def test_polling_backs_off_and_outlasts_throttling(self, apihog, athena, table, delivered):
        athena.hold()
        athena.throttle = 1
        process = apihog.start("athena", "--table", table, *MARCH_18)
        polls = []
        for number in range(1, 6):
            wait_until(lambda number=number: athena.actions.count("GetQueryExecution") >= number, "a poll")
            polls.append(time.monotonic())
        athena.throttle = 1
        athena.release()

        assert process.wait(60) == 0
        assert polls[4] - polls[3] > 1.5 * (polls[1] - polls[0])
        assert len(athena.executions) == 1
        assert from_apihog(apihog) == delivered

    def test_a_run_of_refused_polls_does_not_cancel_it(self, apihog, count, athena, delivered):
        # Other requests are given up after six attempts.
        athena.poll_refusals = [UNAVAILABLE] * 6 + [THROTTLED] * 2
        count()
        assert athena.poll_refusals == []
        assert "StopQueryExecution" not in athena.actions
        assert len(athena.executions) == 1
        assert from_apihog(apihog) == delivered

    def test_a_poll_that_is_denied_cancels_it(self, count, athena):
        athena.hold()
        athena.denied.add("GetQueryExecution")
        assert "not authorized" in count(expect=2, timeout=60).stderr
        assert [execution.state for execution in athena.executions] == ["CANCELLED"]

    def test_a_retryable_failure_is_run_again(self, apihog, count, athena, delivered):
        athena.retryable_failures = 2
        count()
        assert [execution.state for execution in athena.executions] == ["FAILED", "FAILED", "SUCCEEDED"]
        assert from_apihog(apihog) == delivered

    def test_three_runs_are_the_most(self, count, athena):
        athena.retryable_failures = 4
        assert INTERNAL_ERROR in count(expect=2).stderr
        assert len(athena.executions) == 3

    @pytest.mark.parametrize(
        "reason", ["HIVE_CURSOR_ERROR: Unexpected end of input stream", "Bytes scanned limit was exceeded"]
    )
    def test_a_failure_gives_athena_s_own_reason(self, count, athena, reason):
        athena.failing_with = reason
        stderr = count(expect=2).stderr
        (execution,) = athena.executions
        assert reason in stderr
        assert execution.id in stderr

    def test_a_refusal_gives_athena_s_own_reason(self, count):
        assert "WorkGroup nightly is not found" in count("--workgroup", "nightly", expect=2).stderr

    def test_zero_rows_is_explained(self, count):
        assert "no rows" in count(expect=None).stderr


class TestResults:
    def test_the_location_that_was_asked_for(self, apihog, count, bucket, delivered):
        count("--output-location", bucket.url("mine/"))
        assert bucket.keys("mine/")
        assert from_apihog(apihog) == delivered

    def test_a_workgroup_that_overrides_the_location(self, apihog, count, athena, bucket, delivered):
        athena.workgroups["locked"] = Workgroup(bucket.url("enforced/"), enforced=True)
        count("--workgroup", "locked", "--output-location", bucket.url("mine/"))
        assert bucket.keys("mine/") == []
        assert from_apihog(apihog) == delivered

    def test_managed_results_are_paged_through(self, apihog, count, athena, delivered):
        athena.workgroups["managed"] = Workgroup(managed=True)
        athena.page_size = 2
        count("--workgroup", "managed")
        assert athena.actions.count("GetQueryResults") > 2
        assert from_apihog(apihog) == delivered

    @pytest.mark.parametrize("encryption", ["CSE_KMS", "SSE_KMS"])
    def test_only_results_encrypted_by_the_client_come_through_the_api(
        self, apihog, count, athena, bucket, delivered, encryption
    ):
        athena.workgroups["secret"] = Workgroup(bucket.url("secret/"), encryption=encryption)
        count("--workgroup", "secret")
        assert ("GetQueryResults" in athena.actions) == (encryption == "CSE_KMS")
        assert from_apihog(apihog) == delivered

    def test_counting_twice_adds_nothing(self, apihog, count, delivered):
        count()
        count()
        assert from_apihog(apihog) == delivered


class TestDrillDown:
    def test_explain_offers_it_and_it_gives_addresses_and_minutes_and_is_never_stored(
        self, apihog, athena, table, trail
    ):
        deliver_incident(trail)
        apihog.configure(f"[[source]]\nname = 'trail'\nathena.table = '{table}'")
        apihog.run("athena", "--since", midnight(0), "--until", midnight(3))
        (finding,) = apihog.json("analyze")["findings"]
        store = LocalPlace(apihog.folder / ".apihog")
        before = store.contents("")

        offer = apihog.json("explain", finding["id"])["drill_down"]
        rows = apihog.json(*shlex.split(offer)[1:])

        assert {(row["principal"], row["source_ip"]) for row in rows} == {(CULPRIT, "192.0.2.1")}
        assert len({row["minute"] for row in rows}) >= 24 * 60
        assert sum(row["calls"] for row in rows) >= finding["calls"]
        assert "drill-down" in apihog.run("ingest", athena.executions[-1].output_location, expect=2).stderr
        assert store.contents("") == before

    def test_the_command_that_explain_shows_can_be_pasted(self, apihog):
        apihog.configure("[[source]]\nname = 'trail'\nathena.table = 'security_audit_logs.organisation_cloudtrail'")
        (apihog.folder / "counts.csv").write_bytes(incident.as_hourly_counts(day_of_traffic(0, runaway=400)))
        offer = apihog.json("explain", CULPRIT, "counts.csv")["drill_down"]
        shown = apihog.run("explain", CULPRIT, "counts.csv").stdout
        assert offer in re.sub(r" *\\\n *", " ", shown)


class TestAsASourceOfRun:
    @pytest.fixture(autouse=True)
    def config(self, apihog, table):
        apihog.configure(f"[[source]]\nname = 'trail'\nathena.table = '{table}'")

    def test_querying_recent_hours_again_replaces_their_counts(self, apihog, trail):
        early, recent = calls(20, midnight(0, 7)), calls(10, midnight(0, 23))
        trail.deliver(early + recent)
        apihog.run("run", "--now", midnight(1, 6))
        assert from_apihog(apihog) == of_records(early + recent)

        late, fresh = calls(5, midnight(0, 23.5)), calls(8, midnight(1, 12))
        fixed = correction(recent[0], errorCode="AccessDenied")
        trail.deliver([*late, fixed, *fresh], at=midnight(1, 13))
        apihog.run("run", "--now", midnight(1, 18))

        assert from_apihog(apihog) == of_records([*early, *recent[1:], fixed, *late, *fresh])

    def test_missed_and_failed_nights_are_caught_up(self, apihog, athena, trail):
        days = [calls(10 + day, midnight(day, 23)) for day in range(5)]
        trail.deliver(days[0])
        apihog.run("run", "--now", midnight(1, 6))
        for records in days[1:]:
            trail.deliver(records)
        athena.failing_with = "Query exhausted resources at this scale factor"
        assert athena.failing_with in apihog.run("run", "--now", midnight(3, 6), expect=3).stderr
        athena.failing_with = None

        apihog.run("run", "--now", midnight(5, 6))

        assert from_apihog(apihog) == of_records(record for records in days for record in records)

    def test_counts_made_by_hand_and_by_the_job_are_not_added(self, apihog, delivered):
        apihog.run("athena", *MARCH_18)
        apihog.run("run", "--now", "2026-03-19T00:30:00Z")
        assert from_apihog(apihog) == delivered

    def test_a_table_that_gets_no_more_calls_is_stale(self, apihog, trail):
        trail.deliver(calls(10, midnight(0, 7)))
        apihog.run("run", "--now", midnight(1, 6))
        assert "stale" in apihog.run("run", "--now", midnight(2, 6), expect=3).stderr
