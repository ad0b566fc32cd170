"""The notebooks run on a store that apihog wrote, and get apihog's totals."""

import json
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from support import incident
from support.cloudtrail import ACCOUNT, OTHER_ACCOUNT, calls, user

ROOT = Path(__file__).parents[2]
NIGHTLY = ROOT / "tests/cases/nightly"


def execute(name, store, tables):
    """Runs a notebook, and returns the rows of the data frames that `tables` names."""
    notebook = nbformat.read(ROOT / "notebooks" / name, as_version=4)
    notebook.cells += [nbformat.v4.new_code_cell(f"print({table}.to_json(orient='records'))") for table in tables]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("APIHOG_STORE", str(store))
        patch.setenv("IPYTHONDIR", str(store.parent / "ipython"))
        patch.delenv("MPLBACKEND", raising=False)
        NotebookClient(notebook, timeout=120, resources={"metadata": {"path": store.parent}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs), "it drew no chart"
    return [json.loads(cell.outputs[0].text) for cell in notebook.cells[-len(tables) :]]


def totals(rows, name):
    return {row[name]: row["calls"] for row in rows}


@pytest.mark.parametrize("name", ["getuser-hunt.ipynb", "new-hunt.ipynb"])
def test_a_notebook_is_valid_and_has_no_outputs(name):
    notebook = nbformat.read(ROOT / "notebooks" / name, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_the_getuser_hunt_gets_apihogs_totals_and_culprit(apihog):
    first, *others = sorted(NIGHTLY.glob("*.csv"))
    apihog.run("ingest", first, "--period", "48h")
    apihog.run("ingest", *others)

    tables = ["nights", "leaderboard", "members", "get_user"]
    nights, leaderboard, members, get_user = execute("getuser-hunt.ipynb", apihog.folder / ".apihog", tables)

    assert [row["night"] for row in nights] == ["2019-03-18", "2019-03-21", "2019-03-25", "2019-03-29"]
    reports = [apihog.json("analyze", "--until", row["night"], "--since", "24h") for row in nights]
    assert [row["calls"] for row in nights] == [report["total_calls"] for report in reports]
    for row, report in zip(get_user, reports, strict=True):
        charted = sum(value for column, value in row.items() if column != "night")
        assert charted == totals(report["accounts"][0]["operations"], "operation")["iam.GetUser"]
    finding = reports[0]["findings"][0]
    assert members[0] == {"principal": finding["culprit"]["principal"], "calls": finding["calls"]}
    # The figures that its text quotes.
    assert (leaderboard[0]["calls"], members[0]["calls"]) == (860_032, 852_102)
    assert sum(row["calls"] for row in members[1:]) == 7_930


def test_the_template_gets_apihogs_totals_and_culprit(apihog, trail):
    before_the_window = incident.day_of_traffic(0, hours=range(18, 24))
    rows = before_the_window + incident.day_of_traffic(2, hours=range(12))
    rows += incident.day_of_traffic(2, runaway=900, hours=range(18, 24))
    records = incident.as_records(rows)
    trail.deliver(records)
    trail.deliver(records[-50:])
    trail.deliver(calls(30, incident.midnight(2), "ec2.RunInstances", errorCode="Client.RequestLimitExceeded"))
    trail.deliver(calls(20, incident.midnight(2), identity=user("deployer", OTHER_ACCOUNT)))
    apihog.run("ingest", trail.root)

    tables = ["accounts[['account', 'calls']]", "operations", "members", "hourly[['suspect', 'everyone else']]"]
    accounts, operations, members, hourly = execute("new-hunt.ipynb", apihog.folder / ".apihog", tables)

    def top(by, *filters):
        where = [f"--where={condition}" for condition in filters]
        return totals(apihog.json("top", "--by", by, "--limit", "0", *where), by)

    here = f"account={ACCOUNT}"
    assert totals(accounts, "account") == top("account")
    assert totals(operations, "operation") == top("operation", here)
    assert sum(row["throttled"] for row in operations) == top("outcome", here)["throttled"] == 30
    assert totals(members, "who") == top("principal", here, f"operation={incident.OPERATION}")
    assert members[0]["who"] == apihog.json("analyze")["findings"][0]["culprit"]["principal"] == incident.CULPRIT
    assert sum(row["suspect"] for row in hourly) == members[0]["calls"]
    assert sum(sum(row.values()) for row in hourly) == operations[0]["calls"]
