"""Which files of a trail are listed, and that none is missed for it. All data is synthetic."""

from collections import Counter

import pytest
from support.cloudtrail import ACCOUNT, ORGANISATION, OTHER_ACCOUNT, Trail, call, calls, user
from support.fault_proxy import Fault
from support.incident import midnight
from support.places import S3Place
from support.programs import wait_until
from support.totals import from_apihog, hour_of, of_records

# Of `run`'s default `since`.
DAYS = 16


def calls_by(apihog, dimension, *args):
    return {row[dimension]: row["calls"] for row in apihog.json("top", "--by", dimension, "--limit", "0", *args)}


@pytest.mark.parametrize("organisation", [None, ORGANISATION], ids=["one-account", "organisation"])
@pytest.mark.parametrize("prefix", ["logs/CloudTrail/", "CloudTrail/", "CloudTrail-Lake/", "777788889999/CloudTrail/"])
def test_a_trail_s_prefix_may_hold_the_word_cloudtrail(apihog, place, tmp_path, prefix, organisation):
    trail = Trail(tmp_path / "trail", organisation)
    counts = {ACCOUNT: 3, OTHER_ACCOUNT: 5} if organisation else {ACCOUNT: 3}
    for account, count in counts.items():
        for day in (0, 5):
            trail.deliver(calls(count, midnight(day, 12), identity=user("deployer", account)))
    place.receive(trail, prefix)
    both_days = {account: 2 * count for account, count in counts.items()}

    assert calls_by(apihog, "account", place.url(prefix)) == both_days
    assert calls_by(apihog, "account", place.url(f"{prefix}AWSLogs/"), "--since", midnight(4)) == counts
    assert calls_by(apihog, "account", place.url(), "--since", "36h") == counts
    if isinstance(place, S3Place):
        # It was taken for a trail, so `--since` spared the older day.
        assert sum("/2026/03/10/" in key for key in place.proxy.log_files_fetched()) == len(counts)


class Nights:
    """A trail on S3 and a store on disk. Night N runs at 06:00 after day N, and the first is night DAYS - 1."""

    def __init__(self, apihog, s3, local, trail):
        self.apihog, self.s3, self.local, self.trail = apihog, s3, local, trail
        self.records = []
        self.configure()

    def configure(self, *lines):
        self.apihog.configure(
            f"store = '{self.local.url('store')}'",
            f"[[source]]\nname = 'trail'\nurl = '{self.s3.url('AWSLogs/')}'",
            *lines,
        )

    def deliver(self, *days, hour=22, region="us-east-1"):
        """A file for each day. Gives their keys."""
        for day in days:
            records = calls(3, midnight(day, hour), awsRegion=region)
            self.trail.deliver(records)
            self.records += records
        return self.s3.receive(self.trail)

    def run(self, day, expect=0):
        """Gives stderr."""
        self.s3.proxy.requests.clear()
        return self.apihog.run("run", "--now", midnight(day + 1, 6), expect=expect).stderr

    def night(self, day, expect=0):
        self.deliver(day)
        return self.run(day, expect)

    def listed(self):
        """How many keys the last run was given."""
        return sum(request.listed for request in self.s3.proxy.requests)

    def missing(self):
        """The hours of which the store lacks calls. It must have none too many."""
        delivered, stored = of_records(self.records), from_apihog(self.apihog)
        assert not stored - delivered
        return sorted({hour for hour, *_ in delivered - stored})


@pytest.fixture
def nights(apihog, s3, local, trail):
    nights = Nights(apihog, s3, local, trail)
    nights.deliver(*range(DAYS))
    return nights


class TestOnceCaughtUp:
    @pytest.fixture(autouse=True)
    def first_night(self, nights):
        nights.run(DAYS - 1)
        assert nights.listed() == DAYS

    def test_only_recent_days_are_listed(self, nights):
        for day in (DAYS, DAYS + 1):
            nights.night(day)
            assert nights.listed() < DAYS / 5
        assert nights.missing() == []

    @pytest.mark.parametrize("age", [4, 12])
    def test_a_file_that_lands_in_an_older_day_is_found_within_a_week(self, nights, age):
        (late,) = nights.deliver(DAYS - age, hour=9)

        fetched = []
        for day in range(DAYS, DAYS + 7):
            nights.night(day)
            fetched.append(late in nights.s3.proxy.log_files_fetched())

        assert nights.missing() == []
        assert not fetched[0]

    def test_raising_since_lists_it_all_at_once(self, nights):
        nights.deliver(-3, 5, hour=9)
        nights.night(DAYS)
        assert nights.missing() == [midnight(-3, 9), midnight(5, 9)]

        nights.configure("since = '30d'")
        nights.run(DAYS)
        assert nights.missing() == []

    def test_deleting_the_ledger_lists_it_all_at_once(self, nights, local):
        nights.deliver(5, hour=9)
        nights.night(DAYS)
        assert nights.missing() == [midnight(5, 9)]

        for key in local.keys("store/ledger/"):
            local.delete(key)
        nights.run(DAYS)
        assert nights.missing() == []

    def test_missed_nights_are_listed_and_no_more(self, nights):
        nights.deliver(*range(DAYS, DAYS + 4))
        nights.night(DAYS + 4)
        assert nights.listed() <= 6
        assert nights.missing() == []

    def test_a_bad_record_is_reported_once_and_the_listing_is_soon_short_again(self, nights, s3, trail):
        good = calls(3, midnight(DAYS, 9))
        trail.deliver([*good, call("never")], at=midnight(DAYS, 9.5))
        nights.records += good
        (key,) = s3.receive(trail)

        assert key in nights.night(DAYS, expect=3)
        assert "warning" not in nights.night(DAYS + 1)
        nights.night(DAYS + 2)
        assert nights.listed() < DAYS / 5
        assert nights.missing() == []

    def test_an_object_that_cannot_be_fetched_is_tried_each_night(self, nights, s3):
        (key,) = nights.deliver(DAYS, hour=9)
        s3.proxy.inject(Fault.ACCESS_DENIED, method="GET", key=key, times=None)
        for day in (DAYS, DAYS + 1):
            assert key in nights.night(day, expect=3)
        assert nights.missing() == [midnight(DAYS, 9)]

        s3.proxy.heal()
        nights.night(DAYS + 2)
        assert nights.missing() == []
        nights.night(DAYS + 3)
        assert nights.listed() < DAYS / 5

    # With a day, the region's files are older than `since` by the time it heals.
    @pytest.mark.parametrize("since", ["16d", "1d"])
    def test_a_region_that_cannot_be_listed_holds_up_no_other_and_is_read_when_it_heals(self, nights, s3, since):
        nights.configure(f"since = '{since}'")
        s3.proxy.inject(Fault.ACCESS_DENIED, listing="/eu-west-1/", times=None)
        for day in (DAYS, DAYS + 1):
            nights.deliver(day, hour=9, region="eu-west-1")
            stderr = nights.night(day, expect=3)
            assert any("eu-west-1" in line and "AccessDenied" in line for line in stderr.splitlines())
        assert nights.missing() == [midnight(DAYS, 9), midnight(DAYS + 1, 9)]

        s3.proxy.heal()
        nights.night(DAYS + 2)
        assert nights.missing() == []


def test_a_region_that_cannot_be_listed_does_not_make_each_pass_of_a_watch_a_sweep(apihog, nights, s3):
    nights.deliver(3, region="eu-west-1")
    s3.proxy.inject(Fault.ACCESS_DENIED, listing="/eu-west-1/", times=None)
    watch = apihog.start("watch", "--every", "1s", "--now", midnight(DAYS, 6))
    wait_until(lambda: sum(it.fault is not None for it in s3.proxy.requests) >= 4, "some passes")
    watch.terminate()
    watch.communicate()
    assert DAYS <= nights.listed() < 2 * DAYS

    s3.proxy.heal()
    nights.run(DAYS - 1)
    assert nights.missing() == []


class TestRetention:
    def test_a_run_says_what_it_pruned(self, nights):
        assert "pruned" not in nights.run(DAYS - 1)
        nights.configure("[retention]\ncalls = '3d'\nrollups = '10d'")

        (line,) = (line for line in nights.run(DAYS - 1).splitlines() if line.startswith("pruned "))

        assert f"single calls from before {midnight(DAYS - 3)[:10]}" in line
        assert f"everything from before {midnight(DAYS - 10)[:10]}" in line
        assert nights.missing() == [midnight(day, 22) for day in range(DAYS - 10)]
        assert "pruned" not in nights.run(DAYS - 1)

    def test_a_store_that_cannot_be_pruned_is_still_analysed(self, apihog, nights, s3):
        source = f"[[source]]\nname = 'trail'\nurl = '{s3.url('AWSLogs/')}'"
        apihog.configure(f"store = '{s3.url('store')}'", source, "[retention]\ncalls = '3d'")
        s3.proxy.inject(Fault.ACCESS_DENIED, method="DELETE", times=None)

        assert "could not be pruned" in nights.run(DAYS - 1, expect=3)
        assert (apihog.folder / "reports/latest/report.json").exists()

    def test_12m_is_not_taken_for_twelve_minutes(self, nights, local):
        nights.run(DAYS - 1)
        before = local.contents("store/")
        nights.configure("[retention]\nrollups = '12m'")

        assert "12m" in nights.run(DAYS - 1, expect=2)
        assert local.contents("store/") == before


@pytest.fixture(scope="module")
def wide(request, minio, tmp_path_factory):
    """The bucket, its records and its days. Each day's last hour ends in the next day's folder."""
    (regions, days), trail, records = request.param, Trail(tmp_path_factory.mktemp("wide")), []
    for number in range(1, regions):
        records.append(call(midnight(number % days, 23), awsRegion=f"test-region-{number}"))
        trail.deliver(records[-1:])
    for day in range(days):
        before, after = calls(2, midnight(day, 23.5), every=60)
        trail.deliver([before])
        # A trail may deliver a record twice.
        trail.deliver([before, after], at=midnight(day + 1))
        records += [before, after]
    bucket = minio.new_bucket()
    bucket.upload(trail.root)
    return bucket, records, days


# A batch is 400 days of a region: 16 days of 25 regions, and one day of 201.
@pytest.mark.parametrize(
    ("wide", "flags"),
    [*(((25, 40), flags) for flags in ["", "--since", "--until", "--since --until"]), ((201, 4), "--since")],
    ids=["all", "since", "until", "since-and-until", "a-day-a-batch"],
    indirect=["wide"],
)
def test_a_trail_listed_in_lots_loses_and_doubles_nothing_at_their_borders(apihog, s3_proxy, wide, flags):
    bucket, records, days = wide
    s3 = S3Place(bucket, s3_proxy)
    apihog.use(s3=s3_proxy.url)
    since = midnight(1, 12) if "--since" in flags else midnight(0)
    until = midnight(days - 1) if "--until" in flags else midnight(days)
    window = [word for flag in flags.split() for word in (flag, since if flag == "--since" else until)]

    hours = calls_by(apihog, "hour", s3.url("AWSLogs/"), *window, "--now", midnight(days, 6))

    assert hours == Counter(hour_of(it["eventTime"]) for it in records if since <= it["eventTime"] < until)
    assert set(Counter(s3_proxy.log_files_fetched()).values()) == {1}
    batches = [it for it in s3_proxy.requests if it.listed and "/us-east-1/" in it.query["prefix"]]
    assert len(batches) >= 3
