"""scripts/soak.py, briefly: each kind of fault once."""

import json
import subprocess
import sys

from tests.rigs.daemon import ROOT


def test_a_short_soak_loses_nothing():
    options = ["--hours", "0.5", "--faults", "11", "--subscribers", "8"]
    command = [sys.executable, "-m", "scripts.soak", *options]
    report = json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE).stdout)
    assert len(report["faults"]) == 11 and report["events"]["final"] > 150
    assert report["finals_replaced_by_gaps"] == 0
    # Half an hour ends before the heap has reached its working size.
    assert set(report["failures"]) <= {"memory_kib grew"}
