"""Reading from S3 and the web, and keeping the store on S3, against MinIO. All data is synthetic."""

import time
from contextlib import ExitStack, closing

import pytest
from support import incident
from support.aws import ACCESS_KEY
from support.cloudtrail import ACCOUNT, OTHER_ACCOUNT, calls, later, log_file, user
from support.fault_proxy import Fault, FaultProxy
from support.places import S3Place
from support.programs import wait_until
from support.runner import Apihog
from support.sts import temporary_credentials
from support.totals import ALL_TIME, assert_stored, from_apihog, of_records
from support.website import Website

T = "2026-03-18T04:00:00Z"
ROLE = f"arn:aws:iam::{ACCOUNT}:role/log-reader"
OTHER_ROLE = f"arn:aws:iam::{OTHER_ACCOUNT}:role/log-reader"


@pytest.fixture
def logs(s3, trail):
    """The totals of a trail of three files at AWSLogs/."""
    files = [calls(200, later(T, hour * 3600)) for hour in range(3)]
    for records in files:
        trail.deliver(records)
    s3.receive(trail)
    return of_records(record for records in files for record in records)


@pytest.fixture(scope="module", autouse=True)
def stalled(minio, tmp_path_factory):
    """Ingests that get no reply, or SlowDown for ever. Their minute passes during the other tests; the last check."""
    ingests = {}
    with ExitStack() as stack:
        for fault, method, key, times in [
            (Fault.STALL, "GET", "log.json.gz", 1),
            (Fault.STALL, "PUT", "store/calls/", 1),
            (Fault.SLOW_DOWN, "GET", "log.json.gz", None),
        ]:
            s3 = S3Place(minio.new_bucket(), stack.enter_context(FaultProxy(minio.port)))
            apihog = stack.enter_context(closing(Apihog(tmp_path_factory.mktemp("stalled"), s3.proxy.url)))
            records = calls(20, T)
            s3.put("log.json.gz", log_file(records))
            s3.proxy.inject(fault, method=method, key=key, times=times)
            process = apihog.start("ingest", s3.url("log.json.gz"), "--store", s3.url("store"))
            ingests[fault, method] = apihog, s3, process, of_records(records)
        yield ingests


def calls_by(apihog, dimensions, *args):
    rows = apihog.json("top", "--by", dimensions, "--limit", "0", *args)
    return {"/".join(row[name] for name in dimensions.split(",")): row["calls"] for row in rows}


class TestKindsOfSource:
    @pytest.mark.parametrize(
        "key", ["", "AWSLogs", f"AWSLogs/{ACCOUNT}/CloudTrail/us-east-1/2026/03/18/", "AWSLogs/*.json.gz"]
    )
    def test_a_trail_is_found_from_any_depth(self, apihog, s3, logs, key):
        assert from_apihog(apihog, s3.url(key)) == logs

    def test_an_organisation_trail_s_accounts_and_regions_are_found_by_listing(self, apihog, s3, organisation_trail):
        places = [(ACCOUNT, "us-east-1"), (ACCOUNT, "eu-west-1"), (OTHER_ACCOUNT, "ap-south-1")]
        for count, (account, region) in enumerate(places, 3):
            organisation_trail.deliver(calls(count, T, identity=user("deployer", account), awsRegion=region))
        s3.receive(organisation_trail, "audit/")
        for beside in ["CloudTrail-Digest", "Config"]:
            key = f"audit/AWSLogs/{organisation_trail.organisation}/{ACCOUNT}/{beside}/us-east-1/2026/03/18/a.json.gz"
            s3.put(key, log_file(calls(9, T)))

        expected = {"/".join(place): count for count, place in enumerate(places, 3)}
        assert calls_by(apihog, "account,region", s3.url()) == expected
        assert len(s3.proxy.log_files_fetched()) == 3

    def test_an_object_that_is_overwritten_is_fetched_once_for_each_version(self, apihog, s3):
        nights = [incident.day_of_traffic(day) for day in range(2)]
        for day, rows in enumerate(nights, 1):
            s3.put("export.csv", incident.as_snapshot(rows), modified=incident.midnight(day))
            apihog.run("ingest", s3.url("export.csv"))
            apihog.run("ingest", s3.url("export.csv"))

        assert s3.proxy.keys("GET") == ["export.csv"] * 2
        assert calls_by(apihog, "provider", *ALL_TIME) == {"aws": sum(row.count for rows in nights for row in rows)}

    def test_a_prefix_of_athena_results(self, apihog, s3):
        nights = [incident.day_of_traffic(day) for day in range(3)]
        for day, rows in enumerate(nights):
            key = f"results/2026/03/{11 + day}/0f8fad5b-d9cb-469f-a165-70867728950{day}.csv"
            s3.put(key, incident.as_hourly_counts(rows))
            s3.put(f"{key}.metadata", b"\n\x1b\x00synthetic result metadata")

        assert "warning" not in apihog.run("ingest", s3.url("results/")).stderr
        assert calls_by(apihog, "provider", *ALL_TIME) == {"aws": sum(row.count for rows in nights for row in rows)}

    def test_a_second_ingest_fetches_no_log_file(self, apihog, s3, logs):
        apihog.run("ingest", s3.url("AWSLogs/"))
        s3.proxy.requests.clear()
        apihog.run("ingest", s3.url("AWSLogs/"))

        assert s3.proxy.keys("GET") == []
        assert from_apihog(apihog) == logs

    def test_downloads_are_concurrent_and_bounded(self, apihog, s3, trail):
        for record in calls(200, T):
            trail.deliver([record])
        s3.receive(trail)
        s3.proxy.inject(Fault.STALL, method="GET", key=".json.gz", times=None)

        apihog.start("ingest", s3.url("AWSLogs/"))
        wait_until(lambda: len(s3.proxy.faults()) >= 4, "four downloads at once", seconds=20)
        time.sleep(0.5)

        assert len(s3.proxy.faults()) <= 64

    @pytest.mark.parametrize(
        ("key", "body", "explanation"),
        [
            ("elsewhere/a.json.gz", log_file(calls(1, T)), "no log file"),
            ("logs/empty.json.gz", log_file([]), "no "),
            ("logs/empty.csv", incident.as_snapshot([]), "no rows"),
            ("logs/sign-in.json.gz", log_file(calls(2, T, eventType="AwsConsoleSignIn")), "2 not a call"),
        ],
        ids=["no-objects", "no-records", "only-a-header", "no-calls"],
    )
    def test_zero_rows_is_explained(self, apihog, s3, key, body, explanation):
        s3.put(key, body)
        assert explanation in apihog.run("ingest", s3.url("logs/"), expect=None).stderr

    def test_a_missing_bucket_is_named(self, apihog, s3):
        url = f"s3://{s3.bucket.name}-missing/AWSLogs/"
        stderr = apihog.run("ingest", url, expect=2).stderr
        assert url in stderr
        assert "NoSuchBucket" in stderr


class TestListingOnlyTheDaysNeeded:
    @pytest.fixture(autouse=True)
    def month(self, s3, trail):
        for day in range(1, 31):
            trail.deliver(calls(day, f"2026-03-{day:02}T12:00:00Z"))
        trail.deliver(calls(100, "2026-03-11T23:00:00Z"), at="2026-03-14T23:00:00Z")
        s3.receive(trail)

    @staticmethod
    def days_fetched(s3):
        return {int(key.split("/")[-2]) for key in s3.proxy.log_files_fetched()}

    def test_a_window_reads_its_days_and_some_for_late_delivery(self, apihog, s3):
        window = ("--since", "2026-03-10T00:00:00Z", "--until", "2026-03-12T00:00:00Z")

        assert calls_by(apihog, "provider", s3.url("AWSLogs/"), *window) == {"aws": 10 + 11 + 100}
        assert self.days_fetched(s3) <= set(range(9, 17))
        for listing in (it.query for it in s3.proxy.requests if not it.key and "delimiter" not in it.query):
            assert max(listing["prefix"], listing.get("start-after", "")).split("us-east-1/")[1] >= "2026/03/09"

    def test_a_length_goes_back_from_the_newest_day(self, apihog, s3):
        assert calls_by(apihog, "provider", s3.url("AWSLogs/"), "--since", "36h") == {"aws": 29 + 30}
        assert self.days_fetched(s3) <= {27, 28, 29, 30}


class TestFaults:
    @pytest.mark.parametrize(
        "fault", [Fault.INTERNAL_ERROR, Fault.SLOW_DOWN, Fault.RESET_MID_BODY, Fault.STALL_MID_BODY, Fault.LOST_REPLY]
    )
    def test_a_download_is_retried(self, apihog, s3, logs, fault):
        s3.proxy.inject(fault, method="GET", key=".json.gz", times=3)

        tally = apihog.json("ingest", s3.url("AWSLogs/"), "--store", s3.url("store"))

        assert s3.proxy.faults() == [fault] * 3
        assert (tally["read"], tally["duplicate"]) == (logs.total(), 0)
        assert_stored(apihog, s3, logs)

    @pytest.mark.parametrize("fault", [Fault.INTERNAL_ERROR, Fault.SLOW_DOWN, Fault.RESET_MID_BODY])
    def test_a_listing_is_retried(self, apihog, s3, logs, fault):
        s3.proxy.inject(fault, method="GET", times=2)
        assert from_apihog(apihog, s3.url("AWSLogs/")) == logs
        assert [(it.key, it.fault) for it in s3.proxy.requests[:2]] == [("", fault)] * 2

    @pytest.mark.parametrize("fault", [Fault.INTERNAL_ERROR, Fault.SLOW_DOWN, Fault.LOST_REPLY])
    def test_every_kind_of_write_is_retried(self, apihog, s3, logs, fault):
        for key in ["format.json", "/calls/", "/rollups/", "/ledger/"]:
            s3.proxy.inject(fault, method="PUT", key=key)

        tally = apihog.json("ingest", s3.url("AWSLogs/"), "--store", s3.url("store"))

        assert s3.proxy.faults() == [fault] * 4
        assert (tally["stored"], tally["duplicate"]) == (logs.total(), 0)
        assert_stored(apihog, s3, logs)

    def test_a_read_of_the_store_that_breaks_is_resumed(self, apihog, s3, logs):
        apihog.run("ingest", s3.url("AWSLogs/"), "--store", s3.url("store"))
        s3.proxy.inject(Fault.RESET_MID_BODY, method="GET", key=".parquet", times=3)

        assert from_apihog(apihog, "--store", s3.url("store")) == logs
        assert len(s3.proxy.faults()) == 3

    @pytest.mark.parametrize(
        ("fault", "said"),
        [(Fault.ARCHIVED, "archived"), (Fault.ACCESS_DENIED, "AccessDenied"), (Fault.SLOW_DOWN, "SlowDown")],
    )
    def test_an_object_that_cannot_be_had_is_a_gap_until_it_can(self, apihog, s3, logs, fault, said):
        key = s3.keys("AWSLogs/")[1]
        # An hour is not waited for.
        s3.proxy.inject(fault, method="GET", key=key, times=None, retry_after="3600")
        ingest = ("ingest", s3.url("AWSLogs/"), "--store", s3.url("store"))

        warnings = [line for line in apihog.run(*ingest, expect=3).stderr.splitlines() if line.startswith("warning:")]

        assert any(key in line and said in line for line in warnings)
        (account,) = apihog.json("analyze", "--store", s3.url("store"))["accounts"]
        assert account["calls"] == 400
        assert {"start": "2026-03-18T05:00:00Z", "end": "2026-03-18T06:00:00Z"} in account["coverage"]["gaps"]
        s3.proxy.heal()
        apihog.run(*ingest)
        assert_stored(apihog, s3, logs)


class TestAccess:
    @pytest.fixture
    def profile_key(self, apihog, minio, tmp_path):
        """The access key of the profile `audit`."""
        keys = temporary_credentials(minio)
        (tmp_path / "credentials").write_text(
            f"[audit]\naws_access_key_id = {keys['AccessKeyId']}\naws_secret_access_key = {keys['SecretAccessKey']}\n"
            f"aws_session_token = {keys['SessionToken']}\n"
        )
        apihog.env["AWS_SHARED_CREDENTIALS_FILE"] = str(tmp_path / "credentials")
        return keys["AccessKeyId"]

    @staticmethod
    def drop_keys(apihog):
        del apihog.env["AWS_ACCESS_KEY_ID"], apihog.env["AWS_SECRET_ACCESS_KEY"]

    @staticmethod
    def keys_used(s3, prefix=""):
        return {it.access_key for it in s3.proxy.requests if (it.key or it.query.get("prefix", "")).startswith(prefix)}

    def test_a_bucket_in_another_region_is_followed(self, apihog, s3, logs):
        s3.proxy.bucket_regions[s3.bucket.name] = "eu-west-1"

        apihog.run("ingest", s3.url("AWSLogs"), "--store", s3.url("store"))

        assert 1 <= len(s3.proxy.faults()) <= 4
        assert_stored(apihog, s3, logs)

    def test_a_profile(self, apihog, s3, logs, profile_key):
        self.drop_keys(apihog)
        assert from_apihog(apihog, s3.url("AWSLogs/"), "--profile", "audit") == logs
        assert self.keys_used(s3) == {profile_key}

    def test_a_named_profile_wins_over_keys_in_the_environment(self, apihog, s3, logs, profile_key):
        assert from_apihog(apihog, s3.url("AWSLogs/"), "--profile", "audit") == logs
        assert self.keys_used(s3) == {profile_key}

    def test_a_profile_that_assumes_a_role_needs_no_region(self, apihog, s3, logs, sts, profile_key, tmp_path):
        (tmp_path / "config").write_text(f"[profile reader]\nsource_profile = audit\nrole_arn = {ROLE}\n")
        apihog.env["AWS_CONFIG_FILE"] = str(tmp_path / "config")
        del apihog.env["AWS_REGION"], apihog.env["AWS_DEFAULT_REGION"]

        assert from_apihog(apihog, s3.url("AWSLogs/"), "--profile", "reader") == logs
        assert {sts.roles.get(key) for key in self.keys_used(s3)} == {ROLE}

    def test_a_profile_from_aws_login_fails_only_for_its_missing_token(self, apihog, s3, tmp_path):
        (tmp_path / "config").write_text(f"[profile console]\nlogin_session = arn:aws:iam::{ACCOUNT}:user/auditor\n")
        apihog.env["AWS_CONFIG_FILE"] = str(tmp_path / "config")

        stderr = apihog.run("ingest", s3.url("AWSLogs/"), "--profile", "console", expect=2).stderr

        assert "credentials-login" not in stderr
        assert ".aws/login/cache" in stderr
        assert s3.proxy.requests == []

    def test_a_profile_that_does_not_exist_is_named(self, apihog, s3, logs, profile_key):
        assert "audti" in apihog.run("ingest", s3.url("AWSLogs/"), "--profile", "audti", expect=2).stderr

    def test_a_role_is_assumed_for_the_source_and_not_for_the_store(self, apihog, s3, logs, sts):
        apihog.run("ingest", s3.url("AWSLogs/"), "--role-arn", ROLE, "--store", s3.url("store"))

        assert [sts.roles[key] for key in self.keys_used(s3, "AWSLogs/")] == [ROLE]
        assert self.keys_used(s3, "store/") == {ACCESS_KEY}
        assert_stored(apihog, s3, logs)

    def test_a_role_that_is_refused_is_not_replaced_by_other_credentials(self, apihog, s3, logs, sts):
        sts.refusing = True
        assert "AssumeRole" in apihog.run("ingest", s3.url("AWSLogs/"), "--role-arn", ROLE, expect=2).stderr
        assert s3.proxy.requests == []

    def test_each_source_of_a_run_has_its_own_credentials(self, apihog, s3, sts, profile_key):
        settings = {"one": f"role_arn = '{ROLE}'", "two": f"role_arn = '{OTHER_ROLE}'", "three": "profile = 'audit'"}
        for name in settings:
            s3.put(f"{name}/a.json.gz", log_file(calls(5, T)))
        apihog.configure(
            *(f"[[source]]\nname = '{name}'\nurl = '{s3.url(name)}/'\naws.{how}" for name, how in settings.items())
        )

        apihog.run("run", "--now", later(T, 3600))

        assert [sts.roles[key] for name in ["one/", "two/"] for key in self.keys_used(s3, name)] == [ROLE, OTHER_ROLE]
        assert self.keys_used(s3, "three/") == {profile_key}
        assert from_apihog(apihog).total() == 15

    def test_a_public_bucket_needs_no_credentials(self, apihog, s3, logs):
        self.drop_keys(apihog)
        assert "credentials" in apihog.run("ingest", s3.url("AWSLogs/"), expect=2).stderr
        assert "AccessDenied" in apihog.run("ingest", s3.url("AWSLogs/"), "--no-sign-request", expect=2).stderr

        s3.bucket.make_public()

        assert from_apihog(apihog, s3.url("AWSLogs/"), "--no-sign-request") == logs
        assert self.keys_used(s3) == {None}

    def test_requester_pays_only_when_asked(self, apihog, s3, logs):
        s3.proxy.requester_pays.add(s3.bucket.name)
        assert "AccessDenied" in apihog.run("ingest", s3.url("AWSLogs/"), expect=2).stderr
        s3.proxy.requests.clear()

        assert from_apihog(apihog, s3.url("AWSLogs"), "--requester-pays") == logs
        assert s3.proxy.faults() == []

    def test_another_endpoint(self, apihog, s3, logs, no_aws):
        del apihog.env["AWS_ENDPOINT_URL_S3"]
        assert from_apihog(apihog, s3.url("AWSLogs/"), "--endpoint-url", s3.proxy.url) == logs
        assert no_aws.requests == []

    def test_commands_on_local_files_make_no_aws_request(self, apihog, trail, no_aws):
        trail.deliver(calls(50, T, every=200))
        # Loading the SDK with these would ask STS for the role.
        apihog.configure(f"aws.role_arn = '{ROLE}'", f"[[source]]\nname = 'trail'\nurl = '{trail.root}'")

        for command in [
            ("ingest", trail.root),
            ("analyze", trail.root, "--out", "out"),
            ("top", "--by", "caller"),
            ("explain", "deployer"),
            ("diff", "--at", later(T, 3600)),
            ("sql", "SELECT count(*) FROM calls"),
            ("run", "--now", later(T, 4 * 3600)),
            ("store", "verify"),
            ("athena", "--table", "logs.cloudtrail", "--print"),
        ]:
            apihog.run(*command)
        assert no_aws.requests == []


class TestStoreOnS3:
    @pytest.fixture(autouse=True)
    def filled(self, apihog, s3, logs):
        apihog.env["APIHOG_STORE"] = s3.url("store")
        apihog.run("ingest", s3.url("AWSLogs/"))

    @staticmethod
    def parquet_fetched_by_analyze(apihog, s3, total):
        s3.proxy.requests.clear()
        assert apihog.json("analyze")["total_calls"] == total
        return [key for key in s3.proxy.keys("GET") if key.endswith(".parquet")]

    def test_a_second_analysis_downloads_only_what_another_machine_changed(self, apihog, s3, trail, tmp_path):
        assert self.parquet_fetched_by_analyze(apihog, s3, 600)
        assert self.parquet_fetched_by_analyze(apihog, s3, 600) == []

        trail.deliver(calls(5, T))
        s3.receive(trail)
        apihog.run("ingest", s3.url("AWSLogs/"), env={"XDG_CACHE_HOME": str(tmp_path / "other-cache")})

        assert {key.split("/")[-2] for key in self.parquet_fetched_by_analyze(apihog, s3, 605)} == {"hour=04"}

    def test_a_cache_that_cannot_be_written_only_costs_downloads(self, apihog, s3, tmp_path):
        (tmp_path / "a-file").touch()
        apihog.env["XDG_CACHE_HOME"] = str(tmp_path / "a-file")
        assert self.parquet_fetched_by_analyze(apihog, s3, 600)

    def test_reading_writes_nothing(self, apihog, s3):
        assert self.parquet_fetched_by_analyze(apihog, s3, 600)
        assert {request.method for request in s3.proxy.requests} <= {"GET", "HEAD"}


class TestUrls:
    RECORDS = calls(300, T)

    @pytest.fixture
    def website(self):
        with Website() as site:
            site.body = log_file(self.RECORDS)
            yield site

    def test_a_file_is_fetched_again_only_when_it_changes(self, apihog, website, no_aws):
        more = calls(5, T)
        for records in [self.RECORDS, self.RECORDS, more]:
            website.body = log_file(records)
            apihog.run("ingest", f"{website.url}/log")

        assert website.downloads == 2
        assert from_apihog(apihog) == of_records(self.RECORDS + more)
        assert no_aws.requests == []

    def test_urls_that_differ_only_in_their_query_are_each_fetched(self, apihog, website):
        website.body = log_file(self.RECORDS)
        apihog.run("ingest", f"{website.url}/log?day=1", f"{website.url}/log?day=2", f"{website.url}/log?day=2")
        apihog.run("ingest", f"{website.url}/log?day=2", f"{website.url}/log?day=3")
        assert website.downloads == 3

    def test_errors_and_a_body_that_breaks_are_retried(self, apihog, website):
        website.faults = [503, 200, 500, 200]
        assert from_apihog(apihog, f"{website.url}/log") == of_records(self.RECORDS)
        assert website.faults == []

    def test_a_failure_names_the_url_without_its_signature(self, apihog, website):
        website.faults = [404]
        stderr = apihog.run("ingest", f"{website.url}/log?X-Amz-Signature=synthetic-signature", expect=2).stderr
        assert f"{website.url}/log" in stderr
        assert "404" in stderr
        assert "synthetic-signature" not in stderr

    def test_https_needs_a_trusted_certificate(self, apihog, tmp_path):
        site = Website()
        site.body, certificate = log_file(self.RECORDS), site.use_tls(tmp_path)
        with site:
            assert "certificate" in apihog.run("ingest", f"{site.url}/log", expect=2).stderr
            apihog.env["SSL_CERT_FILE"] = str(certificate)
            assert from_apihog(apihog, f"{site.url}/log") == of_records(self.RECORDS)


@pytest.mark.parametrize("method", ["GET", "PUT"])
def test_a_request_that_gets_no_reply_times_out_and_is_retried(stalled, method):
    apihog, s3, process, expected = stalled[Fault.STALL, method]
    assert process.wait(120) == 0
    assert s3.proxy.faults() == [Fault.STALL]
    assert_stored(apihog, s3, expected)


def test_a_request_that_gets_slow_down_for_ever_is_given_up_after_a_minute(stalled):
    _, s3, process, _ = stalled[Fault.SLOW_DOWN, "GET"]
    _, stderr = process.communicate(timeout=120)
    assert process.returncode == 2
    assert "SlowDown" in stderr
    first, *_, last = (request.arrived for request in s3.proxy.requests if request.fault)
    assert 45 < last - first < 75
