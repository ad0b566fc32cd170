"""A seeded round of each labelled set, scored as docs/detection.md describes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parent.parent


def lab(script, *arguments):
    done = subprocess.run(
        [sys.executable, TESTS / "lab" / script, *arguments], check=False, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("generator", ["scenarios.py", "second_scenarios.py", "outages.py"])
def test_f1_is_at_least_097_and_no_quiet_scenario_has_a_finding(generator, tmp_path):
    lab(generator, tmp_path, "1", "1")
    lab("score.py", os.environ["APIHOG"], tmp_path)


def test_each_incident_on_a_real_control_plane_is_one_finding():
    lab("score.py", os.environ["APIHOG"], TESTS / "cases/recorded", "1")


def test_verdicts_survive_what_should_not_matter(tmp_path):
    lab("scenarios.py", tmp_path, "101", "1")
    for folder in tmp_path.iterdir():
        # One of each kind of evidence.
        if not folder.name.startswith(
            ("older_than_history", "bad_release", "newcomer", "credentials_revoked", "stall")
        ):
            shutil.rmtree(folder)
    lab("invariants.py", os.environ["APIHOG"], tmp_path)
