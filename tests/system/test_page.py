"""report.html, as the binary writes it, in headless Chromium."""

import json
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from support import incident
from support.aws import NoAws
from support.cloudtrail import ACCOUNT
from support.runner import Apihog

NIGHT = Path(__file__).parents[1] / "cases/nightly/agents-and-events-2019-03-21.csv"
RUNAWAY = "49671d7b-6bd0-4728-cloud-credential-operator-iam-ro-82djx"
ACCOUNTS = [f"{100_000_000_000 + number}" for number in range(200)]
# Neither the first by name nor among the biggest.
SICK_ACCOUNTS = [ACCOUNTS[57], ACCOUNTS[140]]
BIGGEST_ACCOUNT = ACCOUNTS[99]
QUIET_CHROMIUM = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH: run .ci/install"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_CHROMIUM)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens a report's page. The test fails if the page asks for anything, logs an error or opens a dialog."""
    context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(15_000)
    troubles = []

    def visit(folder, fragment=""):
        url, page = (folder / "report.html").as_uri(), context.new_page()
        page.on("request", lambda it: it.url.startswith((url, "data:")) or troubles.append(it.url))
        # A request that the page's policy blocks shows only here.
        page.on("console", lambda it: it.type == "error" and troubles.append(it.text))
        page.on("pageerror", lambda it: troubles.append(it))
        page.on("dialog", lambda it: (troubles.append(it.message), it.dismiss()))
        page.goto(url + fragment)
        expect(page.locator("body")).to_have_attribute("data-ready", "true")
        return page

    yield visit
    context.close()
    assert troubles == []


def write_report(apihog, export):
    apihog.run("analyze", "-", "--out", "report", stdin=export.decode())
    return apihog.folder / "report"


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    with NoAws() as aws, closing(Apihog(tmp_path_factory.mktemp("night"), aws.url)) as apihog:
        apihog.run("analyze", NIGHT, "--out", "report")
    return apihog.folder / "report"


@pytest.fixture(scope="module")
def organisation(tmp_path_factory):
    exports = []
    for account in ACCOUNTS:
        rows = [incident.Row(incident.midnight(0), "backup", "backup/2.1.0", "s3.ListBuckets", 10)]
        if account in SICK_ACCOUNTS:
            rows = incident.day_of_traffic(0, runaway=5000, hours=range(6))
        elif account == BIGGEST_ACCOUNT:
            rows = [
                incident.Row(incident.midnight(0, hour), "terraform", "terraform/1.7.0", f"ec2.Describe{noun}", 4000)
                for hour in range(6)
                for noun in ["Vpcs", "Subnets", "Images", "Tags", "Instances", "Addresses"]
            ]
        header, body = incident.as_hourly_counts(rows).replace(ACCOUNT.encode(), account.encode()).split(b"\n", 1)
        exports.append(body)
    with NoAws() as aws, closing(Apihog(tmp_path_factory.mktemp("organisation"), aws.url)) as apihog:
        return write_report(apihog, header + b"\n" + b"".join(exports))


def data(folder):
    return json.loads((folder / "report.json").read_text())


def names(page, kind):
    return page.locator(f"tr[data-{kind}] .title")


def sort(page, board, column):
    page.locator(f'[data-board="{board}"] > table > thead [data-sort="{column}"]').click()


def overflows(page):
    return page.locator("html").evaluate("root => root.scrollWidth > root.clientWidth")


def test_the_finding_comes_first_with_its_picture(visit, night):
    page, [finding] = visit(night), data(night)["findings"]

    expect(page.locator("h1")).to_have_text("1 critical finding")
    expect(page.locator("main > section").first).to_have_id("findings")
    expect(page.locator(".finding h3")).to_have_text(finding["summary"])
    expect(page.locator('[data-fact="who"]')).to_contain_text(RUNAWAY)
    expect(page.locator('[data-fact="who"]')).to_be_in_viewport()
    expect(page.locator("#total-calls")).to_have_text("3,218,311")
    expect(page.locator("#window")).to_contain_text("2019-03-20 00:00Z to 2019-03-21 00:00Z")
    expect(page.locator("tr.flagged .title")).to_have_text([RUNAWAY])
    with page.expect_download() as download:
        page.get_by_text("Save picture").click()
    assert download.value.path().read_bytes() == (night / f"finding-{finding['id']}.png").read_bytes()


def test_the_page_needs_no_file_beside_it(visit, night, tmp_path):
    shutil.copy(night / "report.html", tmp_path)
    picture = visit(tmp_path).locator(".picture img")
    expect(picture).not_to_have_js_property("naturalWidth", 0)


def test_callers_sort_by_any_column_in_both_directions(visit, night):
    page, callers = visit(night), data(night)["accounts"][0]["callers"]
    by_calls = [it["caller"] for it in sorted(callers, key=lambda it: -it["calls"])]

    expect(names(page, "caller")).to_have_text(by_calls)
    sort(page, "caller", "calls")
    expect(names(page, "caller")).to_have_text(by_calls[::-1])
    sort(page, "caller", "name")
    expect(names(page, "caller")).to_have_text(sorted(by_calls))
    sort(page, "caller", "members")
    most_first = sorted((it["members"] for it in callers), reverse=True)
    expect(page.locator('tr[data-caller] [data-column="members"]')).to_have_text([f"{it:,}" for it in most_first])


def test_callers_filter_by_name_member_and_operation(visit, night):
    page = visit(night)
    fleet = next(it for it in data(night)["accounts"][0]["callers"] if it["caller"] == "openshift-machine-api")
    search = page.locator('[data-filter="caller"]')

    for text, found in [
        ("TERRA", ["terraform"]),
        (fleet["top_members"][0]["member"], ["openshift-machine-api"]),
        ("ec2.CreateVpc", ["terraform"]),
        ("iam-ro GetUserPolicy", ["cloud-credential-operator-iam-ro"]),
        ("no such thing", []),
    ]:
        search.fill(text)
        expect(names(page, "caller")).to_have_text(found)
    expect(page.get_by_text("No caller matches.")).to_be_visible()
    search.clear()
    expect(names(page, "caller")).to_have_count(9)


def test_a_caller_opens_to_members_and_a_member_to_operations(visit, night, apihog):
    page = visit(night)
    page.locator('[data-caller="openshift-machine-api"] .toggle').click()
    member = page.locator("tr[data-member]").first
    member.locator(".toggle").press("Enter")

    truth = apihog.json("top", NIGHT, "--by", "principal", "--where", "caller=openshift-machine-api")[0]
    expect(member.locator(".title")).to_have_text(truth["principal"])
    expect(member.locator('[data-column="calls"]')).to_have_text(f"{truth['calls']:,}")
    operations = apihog.json("top", NIGHT, "--by", "operation", "--where", f"principal={truth['principal']}")
    expect(names(page, "operation")).to_have_text([row["operation"] for row in operations])
    counts = page.locator('tr[data-operation] [data-column="calls"]')
    expect(counts).to_have_text([f"{row['calls']:,}" for row in operations])

    sort(page, "caller", "name")
    expect(counts.first).to_be_visible()
    page.locator('[data-caller="openshift-machine-api"] .toggle').click()
    expect(member).to_be_hidden()


def test_a_caller_of_one_member_opens_straight_to_its_operations(visit, night):
    page = visit(night)
    page.locator("tr.flagged .toggle").click()
    expect(names(page, "operation")).to_have_text(["iam.GetUser"])


def test_failures_have_columns_only_if_the_input_has_error_codes(visit, night, apihog):
    expect(visit(night).locator('[data-column="failed"]')).to_have_count(0)

    apihog.run("analyze", NIGHT.with_name("agents-and-events-2019-03-29.csv"), "--out", "report")
    failed = visit(apihog.folder / "report").locator('[data-caller="cloud-credential-operator"] [data-column="failed"]')
    expect(failed).to_have_text("93.4%")


@pytest.mark.parametrize("has_clipboard_api", [True, False])
def test_the_buttons_copy_the_comments_and_the_command(visit, night, has_clipboard_api):
    page, [finding] = visit(night), data(night)["findings"]
    body = page.locator("body")
    body.evaluate("() => { window.realClipboard = navigator.clipboard; }")
    if not has_clipboard_api:
        body.evaluate("() => { Object.defineProperty(navigator, 'clipboard', {value: undefined}); }")

    for button, text in [
        ("markdown", (night / f"finding-{finding['id']}.md").read_text()),
        ("text", (night / f"finding-{finding['id']}.txt").read_text()),
        ("command", finding["reproduce"]),
    ]:
        page.locator("#announcement").evaluate("it => it.replaceChildren()")
        page.locator(f'[data-copy="{button}"]').click()
        expect(page.locator("#announcement")).to_have_text("Copied")
        assert body.evaluate("() => realClipboard.readText()") == text


@pytest.mark.parametrize("width", [375, 800, 1280])
def test_the_page_fits_the_window(visit, night, width):
    page = visit(night)
    page.set_viewport_size({"width": width, "height": 800})
    page.locator('[data-caller="openshift-machine-api"] .toggle').click()
    assert not overflows(page)


def test_200_accounts_are_ranked_worst_first(visit, organisation):
    page = visit(organisation)

    expect(page.locator("h1")).to_contain_text("in 2 of 200 accounts")
    ranked = names(page, "account").all_text_contents()
    assert sorted(ranked) == ACCOUNTS
    assert ranked[:3] == [*SICK_ACCOUNTS, BIGGEST_ACCOUNT]
    sort(page, "account", "calls")
    expect(names(page, "account").first).to_have_text(BIGGEST_ACCOUNT)
    sort(page, "account", "rank")
    expect(names(page, "account")).to_have_text(ranked)


def test_one_account_of_200_is_found_by_its_id_or_by_a_caller(visit, organisation):
    page = visit(organisation)
    search = page.locator('[data-filter="account"]')

    search.fill(ACCOUNTS[199])
    expect(names(page, "account")).to_have_text([ACCOUNTS[199]])
    search.fill(incident.CULPRIT)
    expect(names(page, "account")).to_have_text(SICK_ACCOUNTS)
    names(page, "account").first.click()
    expect(names(page, "caller")).to_have_text([incident.CULPRIT])


def test_a_finding_and_its_account_link_to_each_other(visit, organisation):
    finding = data(organisation)["findings"][1]
    page = visit(organisation, f"#finding-{finding['id']}")
    card = page.locator(f'[data-finding="{finding["id"]}"]')

    expect(card.locator("h3")).to_be_in_viewport()
    page.locator('[data-filter="account"]').fill("hides every account")
    card.get_by_text("Go to the leaderboard").click()
    expect(page.locator(f'[data-account="{finding["account"]}"]')).to_be_in_viewport()
    page.locator("tr.flagged a").click()
    expect(card.locator("h3")).to_be_in_viewport()


def test_a_healthy_account_says_so(visit, apihog):
    page = visit(write_report(apihog, incident.as_hourly_counts(incident.day_of_traffic(0))))
    expect(page.locator("h1")).to_have_text("No findings")
    expect(names(page, "caller")).to_have_text([incident.FLEET, "terraform", "backup"])


def test_hostile_names_stay_text(visit, apihog):
    markup = "<img class=planted src=x onerror=alert(1)>"
    callers = [
        f"</script>{markup}",
        "<!--<script>",
        '" onmouseover="alert(1)',
        "&lt;b&gt;",
        "/*DATA*/",
        "__proto__",
        "監視" * 60,
        "W" * 120,
    ]
    rows = [replace(row, operation=f"ec2.{markup}") for row in incident.day_of_traffic(0, runaway=5000)]
    rows += [incident.Row(incident.midnight(0), name, "", "s3.ListBuckets", 5) for name in [*callers, "a\u202eb"]]
    export = incident.as_hourly_counts(rows).replace(incident.FLEET.encode(), f"poller-{markup}".encode())
    page = visit(write_report(apihog, export.replace(ACCOUNT.encode(), markup.encode())))

    shown = names(page, "caller").all_text_contents()
    assert set(callers) <= set(shown)
    assert "a\\u{202e}b" in shown
    expect(page.locator(".finding h3").first).to_contain_text(markup)
    for toggle in page.locator("tr[data-caller] .toggle").all():
        toggle.click()
    page.get_by_text("Go to the leaderboard").first.click()
    expect(page.locator(".planted, [onerror], [onmouseover]")).to_have_count(0)
    expect(page.locator("script")).to_have_count(2)
    assert not overflows(page)
