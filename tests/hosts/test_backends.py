"""What is particular to each remote back end."""

import asyncio
import json
import sys
import time

import pytest

from famulus.core.errors import BadInput, FamulusError, OutcomeUnknown
from famulus.core.host import Command
from famulus.hosts.remote import cloud
from famulus.hosts.remote.process import RemoteProcess
from tests.hosts.helpers import free_port, is_running, nap, on, sh, until

CLOUDS = ["modal", "daytona", "vercel"]


def crash(host):
    """What the kernel does for a dead process, as far as other processes can tell."""
    host._tenancy.leave()


@pytest.mark.parametrize("size", [1, 7, 1000])
async def test_frames_are_found_however_the_stream_is_cut(size):
    class Pieces:
        async def read(self):
            piece, self.rest = self.rest[:size], self.rest[size:]
            return piece

        async def errors(self):
            return b""

    process = RemoteProcess(line := Pieces(), "there", None)
    fence = process.fence.encode()
    line.rest = b"a\x1e%bP12\nb\x1e\x1e0%bEZXJy\n%bX3\nlate" % (fence, fence, fence)
    await process.pump()
    assert (await process.read(), await process.errors(), await process.wait()) == (b"a\x1eb\x1e\x1e0", b"err", 3)


@pytest.mark.slow
def test_backend_test_checks_the_configured_one(famulus, setup):
    report = json.loads(famulus("backend", "test", "--json").stdout)
    assert {step["check"]: step["problem"] for step in report["checks"]}["latency"] == ""
    assert list(setup.workspace.iterdir()) == []
    failed = famulus("backend", "test", "ssh", check=False)
    assert (failed.returncode, "terminal.ssh_host" in failed.stderr) == (1, True)


@on("ssh")
async def test_ssh_shares_one_connection_and_a_cut_one_is_not_retried(site):
    host, log = await site.open(cwd="~/remote work"), site.folder / "sshd/log"
    assert host.workspace == str(site.folder / "sshd/home/remote work")
    assert not (host.protection.confined or host.protection.disposable)
    process = await host.spawn(Command(f"echo once >> ran; echo begun; {(sleeper := nap())}"))
    assert await process.read() == b"begun\n"
    await asyncio.gather(*(sh(host, "true") for _ in range(5)))
    assert log.read_text().count("Accepted publickey") == 1
    await host._master.kill()
    with pytest.raises(OutcomeUnknown, match="lost"):
        await process.wait()
    assert (await sh(host, "cat ran")).text == "once\n"
    await host.aclose()
    await until(lambda: not is_running(sleeper))


@on("ssh")
async def test_ssh_uses_the_users_config_and_explains_failures(site):
    (site.folder / "sshd/config").write_text(f"Host box\nHostName 127.0.0.1\nPort {site.terminal['ssh_port']}\n")
    assert (await sh(await site.open(ssh_host="box", ssh_port=0), "echo in")).text == "in\n"
    (nobody := site.folder / "no hosts").touch()
    for change, fix in [
        ({"ssh_known_hosts": str(nobody)}, "check the key"),
        ({"ssh_key": str(site.folder / "sshd/host")}, "terminal.ssh_key"),
        ({"ssh_port": free_port()}, "terminal.ssh_port"),
    ]:
        with pytest.raises(FamulusError, match=fix):
            await sh(await site.open(**change), "true")
    assert nobody.read_text() == ""


@on("ssh")
async def test_only_the_commands_of_a_dead_famulus_are_reaped(site):
    dead, alive, orphan, wanted = await site.open(), await site.open(), nap(), nap()
    await sh(dead, f"{orphan} &")
    await sh(alive, f"{wanted} &")
    await until(lambda: is_running(orphan) and is_running(wanted))
    crash(dead)
    await (await site.open()).reap()
    await until(lambda: not is_running(orphan))
    assert is_running(wanted)


def containers(site):
    return {path.parent: json.loads(path.read_text()) for path in site.folder.glob("engine/containers/*/options.json")}


@on("docker")
async def test_a_container_is_locked_down_and_disposable_unless_it_mounts_a_folder(site):
    host = await site.open(docker_env={"GREETING": "hi"})
    assert (await sh(host, "echo $GREETING | tee kept")).text == "hi\n"
    assert host.protection.disposable
    (options,) = containers(site).values()
    limits = [options[name] for name in ("cap_drop", "security_opt", "pids_limit", "cpus", "memory")]
    assert limits == ["ALL", "no-new-privileges", 256, 1, "5120m"]
    assert "noexec" in options["tmpfs"]
    await host.aclose()

    host = await site.open(docker_volumes=(".:/mine",))
    assert not host.protection.disposable
    await sh(host, "cp kept /mine/")
    assert (site.folder / "work/kept").read_text() == "hi\n"
    assert len(containers(site)) == 1
    assert (await site.open(docker_volumes=("~/a:/a:ro",))).protection.disposable
    with pytest.raises(BadInput, match="source:/target"):
        await site.open(docker_volumes=("/a",))


@on("docker")
async def test_an_orphaned_container_is_stopped_and_a_stopped_one_restarted(site):
    await sh(orphaned := await site.open(), "true")
    (folder,) = containers(site)
    crash(orphaned)
    await sh(await site.open(workspace="other"), "true")
    assert not (folder / "pid").exists()
    assert (await sh(orphaned, "echo back")).text == "back\n"


@on("docker")
async def test_a_missing_engine_is_explained(site):
    (site.folder / "engine").mkdir()
    (site.folder / "engine/down").touch()
    with pytest.raises(FamulusError, match="Start the engine"):
        await sh(await site.open(), "true")
    with pytest.raises(FamulusError, match="Install Docker or Podman"):
        await site.open(env={"PATH": str(site.folder / "engine")})


@on("apptainer")
async def test_an_instance_sees_nothing_of_this_machine(site):
    host = await site.open(env={"APPTAINER_BIND": str(site.folder)})
    assert (await sh(host, f"[ -e {site.folder} ] || echo $HOME; touch ~/kept")).text == "/home/famulus\n"
    await host.aclose()
    assert await (await site.open()).stat("/home/famulus/kept")


@on(*CLOUDS)
async def test_a_sandbox_is_made_on_first_use_sleeps_when_idle_and_wakes_with_its_files(site, monkeypatch):
    monkeypatch.setattr(cloud, "_RENEWAL", 0)
    host = await site.open(idle_timeout=0.4)
    assert [await host.stat(path) for path in ("/.git", "/workspace/AGENTS.md")] == [None, None]
    await host.reap()
    assert site.cloud.made == 0

    await sh(host, f"echo one > AGENTS.md; echo two > ~/outside; {(sleeper := nap())} &")
    site.cloud.began -= 100
    await sh(host, "sleep 1")
    assert (site.cloud.boots, site.cloud.renewals > 1) == (1, True)
    await host.stat("/workspace/AGENTS.md"), await host.read("/workspace/AGENTS.md")
    await until(lambda: not json.loads(*site.state.values())["awake"])
    assert (await host.stat("/workspace/AGENTS.md")).size == 4
    assert await host.read("/workspace/AGENTS.md") == b"one\n"
    assert not site.cloud.running

    assert (await sh(host, "cat AGENTS.md ~/outside")).text == "one\ntwo\n"
    assert sleeper in "".join(await host.news())
    await host.aclose()
    assert not site.cloud.running


@on(*CLOUDS)
async def test_after_a_crash_the_same_sandbox_is_found_cleared_and_put_to_sleep(site):
    await sh(dead := await site.open(), f"echo kept > file; {(orphan := nap())} &")
    await until(lambda: is_running(orphan))
    assert json.loads(*site.state.values())["id"]
    dead._tender.cancel()
    crash(dead)
    await (host := await site.open()).reap()
    await until(lambda: not is_running(orphan))
    assert (await host.read("/workspace/file"), site.cloud.boots) == (b"kept\n", 1)
    await host.aclose()
    assert not site.cloud.running


@on(*CLOUDS)
async def test_a_sandbox_that_goes_away_leaves_the_outcome_unknown(site):
    host = await site.open()
    process = await host.spawn(Command("echo once >> ran; echo begun; sleep 600"))
    await process.read()
    await site.cloud.stop()
    with pytest.raises(OutcomeUnknown):
        await process.wait()
    assert (await sh(host, "cat ran")).text == "once\n"


async def aged(site, host, minutes, left):
    """As if the session had run for that long, had so many seconds left, and were now due for renewal."""
    site.cloud.began, site.cloud.allowed = time.time() - minutes * 60, minutes * 60 + left
    await host._renew()


@on("vercel")
async def test_a_command_gets_a_fresh_session_unless_that_would_end_another(site):
    await sh(host := await site.open(), "echo kept > file")
    await aged(site, host, 20, 480)
    assert (await sh(host, f"cat file; {(server := nap())} &")).text == "kept\n"
    assert (site.cloud.boots, await host.news()) == (2, [])

    await aged(site, host, 20, 480)
    await sh(host, "true")
    assert site.cloud.boots == 2 and is_running(server)
    await aged(site, host, 37, 480)  # The plan allows no more.
    assert (await sh(host, "cat file")).text == "kept\n"
    (news,) = await host.news()
    assert site.cloud.boots == 3 and server in news


@on("vercel")
async def test_a_job_that_outlasts_the_plans_limit_gets_to_save_its_work(site):
    host = await site.open(idle_timeout=2)
    job = await host.spawn(Command("trap 'echo 41 > progress; exit' TERM; echo begun; sleep 600 & wait"))
    await job.read()
    await aged(site, host, 37, 480)
    await sh(host, "true")
    assert site.cloud.boots == 1 and "In 6 min" in "".join(await host.news())
    await aged(site, host, 44.5, 30)
    await job.wait()
    assert (await sh(host, "cat progress")).text == "41\n"
    assert site.cloud.boots == 2 and "no more time" in "".join(await host.news())


@on("vercel")
async def test_a_session_that_is_found_near_its_limit_is_replaced(site):
    await sh(dead := await site.open(), "echo kept > file")
    dead._tender.cancel()
    crash(dead)
    site.cloud.began, site.cloud.allowed = time.time() - 43 * 60, 45 * 60
    assert (await sh(await site.open(), "cat file")).text == "kept\n" and site.cloud.boots == 2


@on(*CLOUDS)
async def test_bad_credentials_and_a_missing_sdk_name_the_fix(site, monkeypatch):
    name = next(name for name, value in site.env.items() if value == "right")
    for value in ("", "wrong"):
        with pytest.raises(FamulusError, match=name):
            await sh(await site.open(env={name: value}), "true")
    monkeypatch.delitem(sys.modules, f"famulus.hosts.{site.backend}")
    monkeypatch.setitem(sys.modules, site.backend, None)
    with pytest.raises(FamulusError, match=f"'{site.backend}' extra"):
        await site.open()
