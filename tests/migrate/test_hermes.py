import hashlib
import os
import shutil

import pytest

from famulus.chat.pairing import Pairing
from famulus.core.errors import Refused
from famulus.core.people import Address
from famulus.features.jobs import times
from famulus.features.jobs.jobs import Jobs
from famulus.features.jobs.subscriptions import Subscription, Subscriptions
from famulus.features.memory.edits import Edit
from famulus.features.memory.history import Change
from famulus.features.memory.store import REVIEW, Memory
from famulus.features.skills.library import Library
from famulus.models.vault import Vault
from famulus.support.posix.locks import locked
from tests.migrate.homes import fingerprints, hermes_files, skill, write


def everything_in(home):
    return b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())


async def test_a_home_moves_whole_and_secrets_follow_only_when_asked_for(empty, move, hermes, setup, engine):
    plan = await move(hermes, dry_run=True)
    assert (report := await move(hermes))["moved"] == plan["moved"] and not report["failed"]
    assert b"hush" not in everything_in(setup.home)
    assert {"plugins", "telegram-pending.json", "the sign-in to nous", "ODD_NAME"} <= report["left"].keys()
    library = Library(setup.config())
    usage = library.usage.read()["prune"]
    assert (usage.use_count, usage.pinned, library.get("prune").category) == (7, True, "garden")
    assert library.archived() == ["mow"] and (setup.home / "hooks/log/handler.py").exists()
    assert (setup.home / "memories/MEMORY.md").read_text() == hermes_files()["memories/MEMORY.md"]
    assert (setup.home / "profiles/work/SOUL.md").read_text() == "You are Ledger."
    assert {person.user_id for person in await Pairing(engine.journal).approved()} == {"11", "12"}
    rain, seeds = [await Jobs(engine).find(name) for name in ("rain", "seeds")]
    assert (rain.state, rain.repeat, rain.completed, rain.skills) == ("scheduled", 9, 2, ("prune",))
    assert rain.schedule.zone == "Asia/Tokyo" and times.spoken(seeds.next_run_at, seeds.schedule).endswith("09:00")
    assert (seeds.principal.id, seeds.origin, seeds.origin_is_private) == (
        "telegram:12",
        Address("telegram", "12"),
        True,
    )

    assert not (await move(hermes, secrets=True))["check"]
    config = setup.config()
    settings, servers = config.settings, config.settings.mcp_servers
    assert not config.warnings and "hush" not in config.home.config.read_text()
    assert (settings.model.api_key, settings.command_allowlist) == ("hush-1", ("git status",))
    assert (servers["seeds"].args, servers["seeds"].env) == (("--api-key", "hush-2", "-v"), {"SEED_TOKEN": "hush-3"})
    assert servers["soil"].headers == {"Authorization": "Bearer hush-4"}
    assert config.env["TELEGRAM_BOT_TOKEN"] == "hush-6" and not settings.platforms["telegram"].require_mention
    assert Vault(config.home).read()["groq"][0].key == "hush-8"
    assert (setup.home / "skills/garden/prune/token.json").stat().st_mode & 0o077 == 0


async def test_a_second_run_adds_nothing_not_even_what_was_removed(move, hermes, setup, engine):
    await move(hermes, secrets=True)
    await Jobs(engine).remove("rain")
    await Pairing(engine.journal).revoke("telegram", "12")
    await engine.journal.sessions.delete("s1")
    shutil.rmtree(setup.home / "skills/garden")
    write(setup.home, {"memories/USER.md": "", "SOUL.md": "Mine.", ".env": "OPENROUTER_API_KEY=newer"})
    before = {name: mark for name, mark in fingerprints(setup.home).items() if "state.db" not in name}
    assert not (await move(hermes, secrets=True))["moved"]
    assert before.items() <= fingerprints(setup.home).items() and not (setup.home / "skills/garden").exists()
    assert len(await Jobs(engine).all()) == len(await Pairing(engine.journal).approved()) == 1
    assert not await engine.journal.sessions.recent()


async def test_a_later_run_brings_what_has_changed(move, hermes, setup):
    await move(hermes)
    write(hermes, {"scripts/rain.py": "print(2)", "memories/USER.md": "Zoë grows leeks.\n§\nAnd kale."})
    assert set((await move(hermes))["moved"]) == {"rain.py", "1 in USER.md"}
    assert [path.read_text() for path in (setup.home / "scripts").iterdir()] == ["print(2)"]


async def test_conflicts_keep_both(move, hermes, setup, engine):
    own = {"SOUL.md": "Mine.", "scripts/rain.py": "mine", "skills/prune/SKILL.md": skill("prune", "Mine.")}
    write(
        setup.home,
        own | {".env": "MCP_SEEDS_SEED_TOKEN=own\nTELEGRAM_ALLOWED_USERS=5", "memories/USER.md": "Likes figs."},
    )
    write(hermes, {".env": "TELEGRAM_ALLOWED_USERS=6"})
    setup.configure(command_allowlist=["ls"])
    report = await move(hermes, secrets=True)
    assert {"SOUL.md", "rain.py", "prune", "model"} <= report["check"].keys()
    assert all((setup.home / name).read_text() == text for name, text in own.items())
    assert "Fern" in (setup.home / "SOUL-hermes.md").read_text()
    assert (setup.home / "memories/USER.md").read_text() == "Likes figs.\n§\nZoë grows leeks."
    config, job = setup.config(), await Jobs(engine).find("rain")
    assert (job.script, job.skills, job.state) == ("rain-hermes.py", ("prune-hermes",), "scheduled")
    assert Library(config).usage.read().keys() == {"prune-hermes", "mow"}
    assert (config.settings.model.default, config.settings.command_allowlist) == ("fake-model", ("ls", "git status"))
    assert "default: m1" in (setup.home / "migration/config-hermes.yaml").read_text()
    assert config.env["MCP_SEEDS_SEED_TOKEN"] == "own"
    assert config.settings.mcp_servers["seeds"].env == {"SEED_TOKEN": "hush-3"}
    assert (config.env["TELEGRAM_ALLOWED_USERS"], config.env["TELEGRAM_OWNER"]) == ("5,6", "5")
    assert not (await move(hermes, secrets=True))["moved"]


async def test_each_secret_stays_with_its_own_server(empty, move, tmp_path, setup):
    keys = {"a-b": "hush-1", "a.b": "hush-2"}
    servers = {name: {"command": "x", "env": {"OPENAI_API_KEY": key}} for name, key in keys.items()}
    source = write(tmp_path / "old", {"config.yaml": {"mcp_servers": servers, "terminal": {"ssh_key": "~/.ssh/box"}}})
    await move(source)
    assert setup.config().settings.terminal.ssh_key == "~/.ssh/box"
    await move(source, secrets=True)
    config = setup.config()
    assert {name: server.env["OPENAI_API_KEY"] for name, server in config.settings.mcp_servers.items()} == keys
    assert "OPENAI_API_KEY" not in config.env


async def test_settings_that_older_versions_kept_elsewhere(empty, move, tmp_path, setup):
    env = "LLM_MODEL=m3\nOPENAI_BASE_URL=http://127.0.0.1:9/v1\nOPENAI_API_KEY=hush\nTERMINAL_ENV=docker"
    files = {".env": env, "config.yaml": "max_turns: 7\nTELEGRAM_HOME_CHANNEL: -100"}
    await move(write(tmp_path / "old", files), secrets=True)
    config = setup.config()
    model = config.settings.model
    assert (model.default, model.base_url, model.api_key) == ("m3", "http://127.0.0.1:9/v1", "hush")
    assert (config.settings.terminal.backend, config.settings.agent.max_turns) == ("docker", 7)
    assert config.env["TELEGRAM_HOME_CHANNEL"] == "-100"


async def test_user_data_leaves_settings_and_hooks(empty, move, hermes, setup):
    report = await move(hermes, preset="user-data")
    assert {"model", "log"} <= report["left"].keys() and {"rain", "prune", "SOUL.md"} <= report["moved"].keys()
    assert (setup.home / "config.yaml").read_text() == "agent:\n  disabled_toolsets:\n    - browser\n", "a restriction"
    assert not (setup.home / "hooks").exists()


async def test_memory_past_the_limit_is_archived(move, tmp_path, setup):
    entries = [f"Fact {number}: " + "x" * 90 for number in range(60)]
    await move(write(tmp_path / "old", {"memories/MEMORY.md": "\n§\n".join(entries)}))
    kept, archived = ((setup.home / "memories" / name).read_text() for name in ("MEMORY.md", "ARCHIVE.md"))
    assert 2100 < len(kept) <= 2200 and f"{kept}\n§\n{archived}".split("\n§\n") == entries


async def test_a_review_may_merge_what_was_imported_but_not_what_was_typed(move, tmp_path, setup, engine):
    profile = write(setup.home, {"memories/USER.md": "Call me Ana."}) / "memories/USER.md"
    await move(write(tmp_path / "old", {"memories/USER.md": "Lives in Porto.\n§\nMoved to Lisbon."}))
    memory = Memory(engine.config, engine.journal)
    assert [note.source for note in await memory.notes()] == ["user", "import", "import"]
    merge = (Edit("remove", old_text="Porto"), Edit("replace", "Lives in Lisbon.", "Moved"))
    await memory.write(Change("owner", "user", REVIEW, edits=merge))
    assert profile.read_text() == "Call me Ana.\n§\nLives in Lisbon."


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
async def test_files_as_people_save_them(empty, move, hermes, setup, engine, encoding):
    for path in hermes.rglob("*"):
        if path.suffix in (".md", ".json", ".yaml") or path.name == ".env":
            path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    await move(hermes)
    assert "café" in (setup.home / "SOUL.md").read_text() and "Zoë" in (setup.home / "memories/USER.md").read_text()
    assert setup.config().settings.timezone == "Asia/Tokyo" and (await Jobs(engine).find("rain")).state == "scheduled"
    assert "Zoë" in {person.user_name for person in await Pairing(engine.journal).approved()}


async def test_a_broken_thing_does_not_stop_the_rest(empty, move, hermes, setup, engine):
    jobs = hermes_files()["cron/jobs.json"]["jobs"]
    odd = {"name": "odd", "prompt": "Hm.", "schedule": {"kind": "cron", "expr": "61 * * * *"}}
    broken = {
        "cron/jobs.json": [7, {"name": "typed", "prompt": []}, odd, {**jobs[0], "script": "../../x.py"}, jobs[1]],
        "config.yaml": "timezone: Mars\nmodel: m2\napprovals: {mode: off, timeout: soon}\nskin: 3\n"
        "mcp_servers: {a: {command: py, args: [3.10]}}",
        "skills/empty/SKILL.md": "",
        "skills/.usage.json": {"prune": {"pinned": True, "state": "new"}},
        "pairing/telegram-approved.json": "{",
        "memories/USER.md": b"\x00\x01\x02",
        "state.db": "not a database" * 20,
    }
    write(hermes, broken)
    (hermes / "skills/gone").symlink_to("nowhere")
    os.mkfifo(hermes / "scripts/pipe")
    report = await move(hermes)
    left = {"number 1", "typed", "timezone", "approvals.timeout", "skin", "empty", "gone", "scripts/pipe", "USER.md"}
    assert left | {"state.db", "telegram-approved.json"} <= report["left"].keys() and not report["failed"]
    assert {"odd", "rain", "approvals.mode"} <= report["check"].keys()
    config = setup.config()
    assert (config.settings.model.default, config.settings.mcp_servers["a"].args) == ("m2", ("3.10",))
    assert Library(config).usage.read()["prune"].pinned and len(await Jobs(engine).all()) == 3


async def test_linked_things_are_copied_but_not_what_they_point_out_to(move, tmp_path, setup):
    shelf = write(tmp_path / "dotfiles", {"dig/SKILL.md": skill("dig"), "soul": "Linked.", "private": "hush"})
    source = write(tmp_path / "old", {"skills/.usage.json": {}})
    links = {"old/SOUL.md": "soul", "old/skills/dig": "dig", "dotfiles/dig/out": "private", "dotfiles/dig/loop": "."}
    for link, target in links.items():
        (tmp_path / link).symlink_to(shelf / target)
    assert "skills/dig/out" in (await move(source))["check"]
    assert [path.name for path in setup.home.rglob("*") if path.is_symlink()] == ["out"]
    assert (setup.home / "SOUL.md").read_text() == "Linked." and Library(setup.config()).find("dig")


async def test_skills_that_came_with_hermes_move_only_if_used_or_changed(move, tmp_path):
    names = ("idle", "used", "changed")
    marks = [f"{name}:{hashlib.md5(f'SKILL.md{skill(name)}'.encode()).hexdigest()}" for name in names]
    files = {f"skills/{name}/SKILL.md": skill(name) for name in names} | {"skills/changed/notes.md": "Mine."}
    files |= {"skills/.bundled_manifest": "\n".join(marks), "skills/.usage.json": {"used": {"use_count": 1}}}
    report = await move(write(tmp_path / "old", files))
    assert (set(report["moved"]), set(report["left"])) == ({"used", "changed"}, {"idle"})


async def test_it_refuses_to_write_into_the_source_or_beside_another_run(move, hermes, setup):
    with pytest.raises(Refused, match="must not change"):
        await move(setup.home)
    with locked(setup.home / "run/migrate.lock"), pytest.raises(Refused, match="Another migration"):
        await move(hermes)
    (setup.home / "memories").symlink_to(hermes / "memories")
    with pytest.raises(Refused, match="is a link"):
        await move(hermes)


async def test_what_could_not_be_written_is_made_up_for(move, hermes, setup):
    write(setup.home, {"scripts": "in the way"})
    assert set((await move(hermes))["failed"]) == {"rain.py"}
    (setup.home / "scripts").unlink()
    assert set((await move(hermes))["moved"]) == {"rain.py"}


async def test_webhooks_move_with_their_secrets_and_keep_clear_of_yours(empty, move, hermes, setup, engine):
    routes = {"gate": {"prompt": "The gate is {state}."}, "open": {"secret": "INSECURE_NO_AUTH"}}
    server = {"enabled": True, "extra": {"port": 8655, "secret": "hush-all", "routes": routes}}
    write(hermes, {"config.yaml": {"platforms": {"webhook": server}}})
    await (subscriptions := Subscriptions(engine)).add(Subscription("frost", "mine"))
    assert {"the webhook frost", "sieve", "open"} <= (await move(hermes))["left"].keys()
    assert len(await subscriptions.all()) == 1

    await move(hermes, secrets=True)
    held = {each.name: each for each in await subscriptions.all()}
    assert {name: each.secret for name, each in held.items()} == {
        "frost": "mine",
        "frost-hermes": "hush-10",
        "gate": "",
    }
    task, env = held["frost-hermes"].task, setup.config().env
    assert (task.prompt, task.skills, task.deliver) == ("It is {low}.", ("prune",), "local")
    assert (env["WEBHOOK_ENABLED"], env["WEBHOOK_PORT"], env["WEBHOOK_SECRET"]) == ("true", "8655", "hush-all")
    assert not (await move(hermes, secrets=True))["moved"]


async def test_a_voice_that_only_hermes_has_does_not_switch_speech_off(empty, move, tmp_path, setup):
    report = await move(write(tmp_path / "old", {"config.yaml": "tts: {provider: edge}\nstt: {provider: groq}"}))
    settings = setup.config().settings
    assert "tts.provider" in report["left"] and (settings.tts.provider, settings.stt.provider) == ("piper", "groq")


async def test_a_conflict_can_be_settled_either_way_and_what_is_overwritten_is_kept(move, hermes, setup):
    mine = {"SOUL.md": "Mine.", "skills/prune/SKILL.md": skill("prune", "My way.")}
    write(setup.home, mine)
    assert "prune" in (await move(hermes, skill_conflict="skip"))["left"]
    await move(hermes, overwrite=True, skill_conflict="overwrite", dry_run=True)
    assert {name: (setup.home / name).read_text() for name in mine} == mine

    await move(hermes, overwrite=True, skill_conflict="overwrite")
    assert "Fern" in (setup.home / "SOUL.md").read_text() and setup.config().settings.model.default == "m1"
    assert (setup.home / "skills/prune/SKILL.md").read_text() == skill("prune")
    (aside,) = setup.home.glob("backups/replaced-*")
    assert {name: (aside / name).read_text() for name in mine} == mine
    assert "fake-model" in (setup.home / "migration/config-replaced.yaml").read_text()
    assert not (await move(hermes, overwrite=True, skill_conflict="overwrite"))["moved"]
