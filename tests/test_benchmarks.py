"""Short slices of the benchmarks, which check promises rather than speed, or only that they still run."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def benchmark(*arguments):
    command = [sys.executable, "-m", "benchmarks", *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, timeout=170)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_troubled_day_loses_nothing_and_keeps_its_limit():
    findings = json.loads(benchmark("year", "--days", "1", "--trouble", "15"))
    assert all(findings[trouble] for trouble in ("outage", "kill", "clock jump", "full disk", "loops"))
    assert findings["messages answered"] and findings["reminders"] and not any(findings["faults"].values())


def test_kills_at_random_moments_repeat_no_effect():
    assert "0 repeated, 0 reported as done but missing" in benchmark("kills", "--kills", "6")


def test_a_day_of_the_month_is_played_whole_and_mostly_read_from_the_cache():
    report = benchmark("month", "--days", "1")
    assert "{'briefing': 1, 'flats': 1}" in report
    total = next(line for line in report.splitlines() if line.startswith("total"))
    _, plain, read, *written, _, _ = map(float, total.replace(",", "").split()[1:])
    assert read > 2 * (plain + sum(written))


def test_a_script_sends_less_than_single_reads():
    assert benchmark("tokens", "--turns", "3").count("% less") == 2


def test_every_page_of_the_dashboard_is_timed():
    assert "the slowest page takes" in benchmark("dashboard", "--sessions", "20", "--rounds", "1")
