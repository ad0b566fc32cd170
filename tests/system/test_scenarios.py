"""One seeded round of each synthetic world in tests/lab, scored as docs/detection.md describes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

LAB = Path(__file__).parent.parent / "lab"


@pytest.mark.parametrize("generator", ["scenarios.py", "second_scenarios.py"])
def test_f1_is_at_least_097_and_no_quiet_scenario_has_a_finding(generator, tmp_path):
    subprocess.run([sys.executable, LAB / generator, tmp_path, "1", "1"], check=True)
    scored = subprocess.run(
        [sys.executable, LAB / "score.py", os.environ["APIHOG"], tmp_path], check=False, capture_output=True, text=True
    )
    assert scored.returncode == 0, scored.stdout + scored.stderr
