import asyncio
import gc
import shutil
import weakref
from contextvars import ContextVar
from pathlib import Path

import pytest

from famulus.core.errors import FamulusError
from famulus.hosts.run import finish
from famulus.support.posix import launcher
from tests.helpers import eventually


@pytest.mark.skipif(not Path("/proc").exists(), reason="needs /proc")
async def test_only_a_few_idle_wardens_are_kept_and_a_busy_one_is_never_let_go(monkeypatch):
    busy, *others = launchers = [launcher.Launcher("test") for _ in range(5)]

    async def warden_of(each):
        done = await finish(await each.start([shutil.which("sh"), "-c", "echo $PPID"], {}), timeout=60)
        await eventually(lambda: not each.busy)
        return Path("/proc", done.text.strip())

    await busy.start([shutil.which("sleep"), "600"], {})
    wardens = [await warden_of(each) for each in others[:-1]]
    monkeypatch.setattr(launcher, "_MOST_IDLE", 2)  # so that two are too many at once
    wardens.append(await warden_of(others[-1]))
    await eventually(lambda: [warden.exists() for warden in wardens] == [False, False, True, True])
    assert busy.busy and await warden_of(others[0]) not in wardens
    for each in launchers:
        await each.aclose()


async def test_a_warden_that_has_gone_keeps_nothing_of_its_caller_in_memory():
    turn, starter = ContextVar("turn"), launcher.Launcher("test")

    async def call():
        turn.set(held := asyncio.Event())
        await finish(await starter.start([shutil.which("true")], {}), timeout=60)
        return weakref.ref(held)

    held = await asyncio.create_task(call())
    await eventually(lambda: not starter.busy)
    await starter.aclose()

    def is_freed():
        gc.collect()
        return held() is None

    await eventually(is_freed)


WITHOUT_SETSID = """
import os

def posix_spawn(*args, **options):
    raise NotImplementedError("posix_spawn: setsid unavailable on this platform")

os.posix_spawn = posix_spawn
"""


@pytest.mark.parametrize("build", ["", WITHOUT_SETSID], ids=["this Python", "as in conda's"])
async def test_a_failed_start_names_its_cause_and_a_command_leads_its_own_group(tmp_path, monkeypatch, build):
    monkeypatch.setattr(launcher, "_BOOT", build + launcher._BOOT)
    each, sh = launcher.Launcher("test"), shutil.which("sh")
    for argv, cause in (([f"{tmp_path}/gone"], "No such file"), ([str(tmp_path)], "denied"), ([sh, "\0"], "Invalid")):
        with pytest.raises(FamulusError, match=cause):
            await each.start(argv, {})
    done = await finish(await each.start([sh, "-c", "kill -TERM -$$; echo ignored"], {}), timeout=60)
    assert (done.exit_code, done.text) == (143, "")
    await each.aclose()
