"""The benchmark's five chores, with the replies that a model gave when it played the model's part."""

from pathlib import Path
from random import Random

import pytest

from benchmarks._chores import CHORES
from tests.test_benchmarks import benchmark


@pytest.mark.slow
async def test_the_tenth_run_costs_a_tenth_and_every_delivery_is_right(session):
    if not (await session.host()).protection.confined:
        pytest.skip("no sandbox works on this machine")
    table = benchmark("routines", "--replay", str(Path(__file__).with_name("exchange")))
    assert table.count("10/10") == len(CHORES)


@pytest.mark.parametrize("name", CHORES)
def test_a_judge_refuses_an_empty_finding(name, tmp_path):
    assert not CHORES[name](tmp_path, Random(1), 1, True)("total: 0")
