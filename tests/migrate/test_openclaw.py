import json
import sqlite3
from contextlib import closing

import pytest
import zstandard

from famulus.chat.session_keys import Routes
from famulus.core.entries import Summarised
from famulus.core.messages import AssistantMessage, UserMessage
from famulus.features.jobs.jobs import Jobs
from famulus.journal.transfer import export_messages
from famulus.safety.shell import classify
from tests.helpers import bodies
from tests.migrate.homes import openclaw_files, write


@pytest.fixture
def claw(tmp_path):
    return write(tmp_path / "claw", openclaw_files())


async def test_a_home_moves_whole(empty, move, claw, setup, engine):
    report = await move(claw, "openclaw", secrets=True)
    assert set(report["left"]) == {"canvasHost", "GROQ_API_KEY", "a line of t1.jsonl"} and not report["failed"]
    config = setup.config()
    settings, env = config.settings, config.env
    assert not config.warnings and (settings.model.provider, settings.providers["barn"].api_key) == ("barn", "hush-1")
    assert (settings.mcp_servers["hay"].env, settings.session_reset.mode) == ({"HAY_KEY": "hush-3"}, "both")
    assert (env["TELEGRAM_BOT_TOKEN"], env["ANTHROPIC_API_KEY"]) == ("hush-2", "hush-4")
    assert env["TELEGRAM_ALLOWED_USERS"] == "21,22"
    assert classify("/usr/bin/rsync --delete a b", "/w", trusted=settings.command_allowlist).kind == "read"
    assert (setup.home / "SOUL.md").read_text() == "You are Bramble.\n\n- Emoji: 🐐\n"
    assert (setup.home / "workspace/feed/plan.csv").exists() and (setup.home / "skills/openclaw-imports/milk").exists()
    assert "Tally" in (setup.home / "profiles/books/SOUL.md").read_text()
    assert "hush-2" not in (setup.home / "profiles/books/.env").read_text()
    assert (setup.home / "memories/MEMORY.md").read_text().split("\n§\n") == [
        "Goats: Nine does\n  - two in kid",
        "Goats: ```\n# no heading\n- no item\n```",
        "2026-01-02: Fixed the fence.",
    ]
    jobs = {job.name: job for job in await Jobs(engine).all(completed=True)}
    feed, beat = jobs["Feed"], jobs["Heartbeat"]
    assert (feed.schedule.cron, feed.schedule.zone, feed.deliver) == ("30 6 * * *", "UTC", "telegram:-5:3")
    assert (feed.state, feed.model, jobs["Vet"].next_run_at) == ("scheduled", "barn:m1", 4e9)
    assert jobs["Done"].state == "completed"
    assert (beat.schedule.cron, beat.schedule.zone) == ("*/30 8,9,10 * * *", "Europe/Oslo")
    assert beat.prompt.endswith("Is the gate shut? If so, say [SILENT].")
    assert [reply.text for reply in await bodies(await engine.session("t1"), AssistantMessage)] == ["Clover did."]
    assert not (await move(claw, "openclaw", secrets=True))["moved"]


async def test_an_older_home_in_json5_with_includes(empty, move, tmp_path, setup):
    files = {
        "clawdbot.json": "// mine\n{agents: {$include: './agents.json5'}, tools: {exec: {timeoutSec: 9,},},}",
        "agents.json5": "{defaults: {model: 'fast', models: {'groq/a/b': {alias: 'fast'}}}}",
        "workspace.default/HEARTBEAT.md": "# Nothing\n<!-- yet\nat all -->\n- [ ]\n",
        "workspace.default/USER.md": "Tall.",
    }
    report = await move(write(tmp_path / "old", files), "openclaw")
    settings = setup.config().settings
    assert (settings.model.provider, settings.model.default, settings.terminal.timeout) == ("groq", "a/b", 9)
    assert "Heartbeat" not in report["moved"] and "1 in USER.md" in report["moved"]


async def test_a_newer_home_has_its_jobs_in_a_database(move, claw):
    job = {"id": "n", "name": "New", "schedule": {"kind": "every", "everyMs": 90_000}, "payload": {"message": "Go."}}
    (claw / "state").mkdir()
    with closing(sqlite3.connect(claw / "state/openclaw.sqlite")) as db, db:
        db.execute("CREATE TABLE cron_jobs AS SELECT ? AS job_json", [json.dumps(job)])
    report = await move(claw, "openclaw")
    assert "New" in report["moved"] and "New" not in report["check"] and "Feed" not in report["moved"]


@pytest.mark.parametrize("text", ["[" * 100_000, "{$include: 'openclaw.json'}", "[1]", "{"], ids=range(4))
async def test_a_config_that_cannot_be_read_costs_only_the_settings(move, tmp_path, text):
    report = await move(write(tmp_path / "old", {"openclaw.json": text, "workspace/SOUL.md": "Hi."}), "openclaw")
    assert set(report["left"]) == {"openclaw.json"} and "SOUL.md" in report["moved"]


def said(id, parent, role, text):
    return {"type": "message", "id": id, "parentId": parent, "message": {"role": role, "content": text}}


def fill(path, **tables):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as db, db:
        for table, rows in tables.items():
            db.execute(f"CREATE TABLE {table} ({', '.join(rows[0])})")
            db.executemany(f"INSERT INTO {table} VALUES (:{', :'.join(rows[0])})", rows)


async def test_a_newer_home_has_its_history_keys_and_approvals_in_databases(empty, move, tmp_path, setup, engine):
    envelope = 'Conversation info (untrusted metadata):\n```json\n{"message_id": "7"}\n```\n\n'
    entries = [
        {"type": "session", "id": "s1"},
        said("a", None, "user", envelope + "Who bit?"),
        said("b", "a", "assistant", "Taken back."),
        {"type": "leaf", "id": "c", "parentId": "b", "targetId": "a"},
        said("d", "c", "assistant", "[[reply_to_current]] Clover did."),
        said("e", "d", "user", "陈的羊?"),
        {"type": "compaction", "id": "f", "parentId": "e", "summary": "Clover bites.", "firstKeptEntryId": "e"},
    ]
    events = [
        {"session_id": "s1", "seq": seq, "created_at": 1.79e12, "event_json": json.dumps(entry), "event_zstd": None}
        for seq, entry in enumerate(entries)
    ]
    events[5] |= {"event_json": None, "event_zstd": zstandard.compress(json.dumps(entries[5]).encode())}
    archived = zstandard.compress(json.dumps(said("a", None, "user", "Long ago.")).encode())
    files = {"openclaw.json": {}, "agents/main/sessions/s0.jsonl.reset.2026-01-01T10-00-00.000Z.zst": archived}
    claw, key = write(tmp_path / "new", files), "agent:main:telegram:direct:21"
    fill(
        claw / "agents/main/agent/openclaw-agent.sqlite",
        transcript_events=events,
        session_windows=[{"session_id": "s1", "session_key": key}],
        session_nodes=[{"session_key": key, "current_session_id": "s1"}],
        auth_profile_store=[{"store_json": json.dumps({"profiles": {"groq:default": {"key": "hush"}}})}],
    )
    fill(
        claw / "state/openclaw.sqlite",
        channel_pairing_allow_entries=[{"channel_key": "telegram", "account_id": "default", "entry": "21"}],
        exec_approvals_config=[{"raw_json": json.dumps({"agents": {"main": {"allowlist": [{"pattern": "/bin/ls"}]}}})}],
    )
    report = await move(claw, "openclaw", secrets=True)
    assert set(report["left"]) == {"abandoned branches", "state"}
    config, session = setup.config(), await engine.session("s1")
    assert (config.env["GROQ_API_KEY"], config.env["TELEGRAM_ALLOWED_USERS"]) == ("hush", "21")
    assert "/bin/ls *" in config.settings.command_allowlist
    exported = await export_messages(engine.journal.db, "s1")
    assert [message.content for message in exported] == ["Who bit?", "Clover did.", "陈的羊?"]
    assert [summary.summary for summary in await bodies(session, Summarised)] == ["Clover bites."]
    assert await Routes(engine).direct_chats("owner") == {"telegram:21"}
    assert [message.text for message in await bodies(await engine.session("s0"), UserMessage)] == ["Long ago."]
    assert not (await move(claw, "openclaw", secrets=True))["moved"]
