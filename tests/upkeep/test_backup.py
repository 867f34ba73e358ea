import json
import os
import shutil
import sqlite3
import subprocess
import zipfile
from contextlib import closing

import pytest

from famulus.upkeep.archive import MANIFEST
from tests.gateway.chatting import ask
from tests.gateway.running import gateway_here
from tests.upkeep.helpers import dying_at, state_of, write

KEY = "k3y-9f8e7d6c5b4a3f2e1d0c"


@pytest.fixture
def lived_in(setup, cli, model):
    home = setup.home
    model.script("Noted: the boiler code is 4711.", "Hello.")
    cli("-z", "Remember the boiler.")
    cli("cron", "create", "every 2h", "Water the plants", "--name", "plants")
    cli("profile", "create", "work", "--clone")
    cli("-p", "work", "-z", "Hello from work.")
    write(home / ".env", f"SOME_API_KEY={KEY}\n", 0o600)
    write(home / "memories/MEMORY.md", "Likes tea.")
    write(home / "scripts/run.sh", "echo hi\n", 0o755)
    write(home / "a-folder-from-the-future/é x.txt", "kept")
    write(home / "workspace" / os.fsdecode(b"caf\xe9.txt"), "not UTF-8")
    (home / "workspace/empty").mkdir()
    (home / "workspace/link").symlink_to("/nowhere/at/all")
    return home


def unpacked(archive):
    with zipfile.ZipFile(archive) as zipped:
        return b"".join(zipped.read(name) for name in zipped.namelist())


def rewritten(archive, change):
    with zipfile.ZipFile(archive) as zipped:
        members = {name: zipped.read(name) for name in zipped.namelist()}
    manifest = json.loads(members.pop(MANIFEST))
    change(members, manifest)
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, data in (members | {MANIFEST: json.dumps(manifest)}).items():
            zipped.writestr(name, data)


def test_backup_wipe_and_restore_gives_back_the_same_state(lived_in, cli, tmp_path, model):
    model.always("ok")
    before = state_of(lived_in)
    cli("backup", "--secrets", "-o", archive := tmp_path / "all.zip")
    assert archive.stat().st_mode & 0o777 == 0o600
    assert cli("status", "--json")["last_backup"]
    shutil.rmtree(lived_in)
    assert "is sound" in cli("import", "--check", archive)
    assert not lived_in.exists()
    cli("import", archive)
    assert state_of(lived_in) == before
    assert lived_in.stat().st_mode & 0o777 == 0o700
    cli("-c", "-z", "What was it?")
    assert "4711" in json.dumps(model.requests[-1])


def test_secrets_stay_out_unless_asked_for_and_survive_a_restore(setup, model, lived_in, cli, tmp_path):
    model.always("ok")
    secrets = ["inline-1a2b3c4d5e6f", "header-9z8y7x6w5v", "flag-0q1w2e3r4t5y", "hook-5t6y7u8i9o0p", "pool-7g6f5d4s3a"]
    server = {"command": "true", "args": ["--api-key", secrets[2]], "env": {"X_TOKEN": secrets[1]}, "enabled": False}
    setup.configure(model={"api_key": secrets[0]}, mcp_servers={"x": server})
    cli("webhook", "subscribe", "ci", "--secret", secrets[3])
    cli("-p", "work", "auth", "add", "groq", "--api-key", secrets[4])
    write(lived_in / "mcp-tokens/x.json", KEY)
    with closing(sqlite3.connect(lived_in / "state.db")) as journal, journal:
        journal.execute("INSERT INTO records VALUES ('channel:matrix', 'login here me', ?)", [json.dumps(KEY)])
    settings, journal = setup.config().settings, state_of(lived_in)["state.db"]
    shutil.copy(lived_in / "state.db", lived_in / "state.db.20260101-120000.bak")  # as `journal move` leaves it
    cli("backup", "-o", archive := tmp_path / "plain.zip")
    assert not [secret for secret in (KEY, *secrets) if secret.encode() in unpacked(archive)]

    assert "--yes" in cli("import", archive, code=1)
    cli("import", archive, "--yes")
    assert (setup.config().settings, state_of(lived_in)["state.db"]) == (settings, journal)
    assert setup.config().env["SOME_API_KEY"] == (lived_in / "mcp-tokens/x.json").read_text() == KEY
    assert secrets[4] in (lived_in / "profiles/work/auth.json").read_text()


def test_what_a_restore_replaces_is_kept_and_what_it_does_not_cover_stays(setup, cli, tmp_path):
    write(memory := setup.home / "memories/MEMORY.md", "old")
    cli("backup", "--quick", "-o", archive := tmp_path / "quick.zip")
    write(memory, "new")
    write(work := setup.home / "workspace/report.txt", "mine")
    cli("profile", "create", "later")
    cli("import", archive, "--yes")
    assert (memory.read_text(), work.read_text()) == ("old", "mine")
    assert [path.read_text() for path in setup.home.glob("backups/replaced-*/memories/MEMORY.md")] == ["new"]
    cli("backup", "-o", archive)
    assert "-p default" in cli("-p", "later", "import", archive, "--yes", code=1)


def test_memory_that_is_linked_from_elsewhere_is_saved_itself(setup, cli, tmp_path):
    write(tmp_path / "dotfiles/memories/USER.md", "Lives in Lyon.")
    (setup.home / "memories").symlink_to(tmp_path / "dotfiles/memories")
    cli("backup", "-o", archive := tmp_path / "b.zip")
    assert b"Lives in Lyon." in unpacked(archive)
    cli("import", archive, "--yes")
    assert (setup.home / "memories").is_symlink()
    write(tmp_path / "dotfiles/memories/USER.md", "Moved to Nice.")
    cli("import", archive, "--yes")
    assert (setup.home / "memories/USER.md").read_text() == "Lives in Lyon."
    assert (tmp_path / "dotfiles/memories/USER.md").read_text() == "Moved to Nice."


def test_a_platforms_open_database_is_saved_whole_and_only_with_secrets(setup, cli, tmp_path):
    write(setup.home / "migration/config-hermes.yaml", f"model:\n  api_key: {KEY}\n")
    (setup.home / "whatsapp").mkdir()
    with closing(sqlite3.connect(database := setup.home / "whatsapp/session.db")) as live:
        live.executescript(f"PRAGMA journal_mode = WAL; CREATE TABLE keys AS SELECT '{KEY}'")
        cli("backup", "-o", archive := tmp_path / "b.zip")
        assert KEY.encode() not in unpacked(archive)
        cli("backup", "--secrets", "-o", archive)
    cli("import", "--yes", archive)
    assert list(database.parent.iterdir()) == [database] and KEY.encode() in database.read_bytes()


@pytest.mark.parametrize("secrets", [[], ["--secrets"]])
def test_sign_ins_of_platforms_and_people_are_secrets_and_their_other_things_are_not(setup, cli, tmp_path, secrets):
    def rows():
        return {row for row in state_of(setup.home)["state.db"]["records"] if "hush" in str(row)}

    def put(*records):
        with closing(sqlite3.connect(setup.home / "state.db")) as journal, journal:
            journal.executemany("INSERT INTO records VALUES (?, ?, ?)", records)

    cli("users", "add", "ana")
    places = ("platforms/matrix/device.db", "whatsapp/linked", "people/ana/browser/Cookies")
    for number, place in enumerate(places):
        write(setup.home / place, f"hush-{number}")
    write(memory := setup.home / "people/ana/memories/USER.md", "Keeps bees.")
    write(work := setup.home / "people/ana/workspace/hives.csv", "bulky")
    put(
        ("channel:weixin", "context bot ana", '"hush-3"'),
        ("dashboard-visits", "hush-4", "{}"),
        ("dashboard-links", "hush-5", "{}"),
        ("identities", "key:hush-6", '"ana"'),
        ("identities", "key:hush-7", '"owner"'),
    )
    before = rows()
    cli("backup", "--quick", *secrets, "-o", archive := tmp_path / "b.zip")
    saved = unpacked(archive)
    assert [f"hush-{number}".encode() in saved for number in range(8)] == [bool(secrets)] * 8
    assert b"Keeps bees." in saved and b"bulky" not in saved

    write(memory, "Gave them up.")
    cli("users", "add", "ben")
    put(("identities", "key:hush-8", '"ben"'))
    write(setup.home / "people/ben/workspace/notes.txt", "his")
    cli("import", archive, "--yes")
    assert (memory.read_text(), work.read_text(), rows()) == ("Keeps bees.", "bulky", before)
    assert all((setup.home / place).exists() for place in places)
    assert not (setup.home / "people/ben").exists() and list(setup.home.glob("backups/*/people/ben/workspace/*"))


def test_a_config_that_cannot_be_searched_is_named_and_the_rest_is_saved(setup, cli, tmp_path):
    write(setup.home / "config.yaml", f"model: [\n api_key: {KEY}")
    write(setup.home / "SOUL.md", "Be kind.")
    assert "Not saved: config.yaml" in cli("backup", "-o", archive := tmp_path / "b.zip", code=1)
    assert b"Be kind." in unpacked(archive) and KEY.encode() not in unpacked(archive)


def _through_a_link(members, manifest):
    manifest["items"] += [{"path": "out", "kind": "link", "target": "../../.."}, {"path": "out/x", "kind": "folder"}]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda members, manifest: members.update({"home/SOUL.md": b"Be mean."}), "does not match its checksum"),
        (lambda members, manifest: members.pop("home/SOUL.md"), "damaged"),
        (lambda members, manifest: manifest["items"].append({"path": "../x", "kind": "folder"}), "not a place"),
        (_through_a_link, "not a place"),
        (lambda members, manifest: manifest["items"][0].update(size=10**18), "Free some disk space"),
        (lambda members, manifest: manifest.update(format=99), "newer Famulus"),
    ],
)
def test_a_bad_archive_changes_nothing(setup, cli, tmp_path, change, complaint):
    write(setup.home / "SOUL.md", "Be kind.")
    cli("backup", "-o", archive := tmp_path / "b.zip")
    rewritten(archive, change)
    before = state_of(setup.home)
    assert complaint in cli("import", archive, "--yes", code=1)
    assert state_of(setup.home) == before
    archive.write_bytes(archive.read_bytes()[:100])
    assert "is not a backup" in cli("import", archive, "--yes", code=1)


def test_a_newer_journal_is_refused_untouched_and_can_still_be_saved(setup, cli, tmp_path):
    cli("sessions", "list")
    with closing(sqlite3.connect(database := setup.home / "state.db")) as journal, journal:
        journal.execute("INSERT INTO migrations VALUES ('999_future')")
    before = database.read_bytes()
    assert "newer Famulus" in cli("sessions", "list", code=1)
    cli("backup", "-o", archive := tmp_path / "b.zip")
    assert "newer Famulus" in cli("import", archive, "--yes", code=1)
    assert database.read_bytes() == before


@pytest.mark.slow
async def test_a_backup_is_taken_while_the_gateway_runs_and_fits_another_place(
    setup, telegram, model, famulus, tmp_path
):
    async with gateway_here(setup) as gateway:
        gateway.engine.workspace = str(setup.home / "workspace")
        model.script("The answer is 42.")
        await ask(telegram, "A question.", "42")
        famulus("backup", "-o", archive := tmp_path / "live.zip")
        assert "Close that first" in famulus("import", archive, "--yes", check=False).stderr
    setup.env["FAMULUS_HOME"] = str(moved := tmp_path / "moved")
    famulus("import", archive)
    journal = state_of(moved)["state.db"]
    assert "The answer is 42." in str(journal["entries"])
    assert f'"workspace":"{moved}/workspace"' in str(journal["sessions"])


@pytest.mark.slow
def test_a_kill_during_a_backup_or_a_restore_loses_nothing(setup, model, lived_in, cli, tmp_path):
    model.always("ok")

    def killed(command, *arguments):
        assert subprocess.run([*command, *map(str, arguments)], env=setup.env).returncode == -9

    cli("backup", "--secrets", "-o", archive := tmp_path / "all.zip")
    saved, good = state_of(lived_in), archive.read_bytes()
    write(lived_in / "memories/MEMORY.md", "Likes coffee now.")
    latest = state_of(lived_in)
    killed(dying_at("open", "run.sh"), "backup", "--secrets", "-o", archive)
    killed(dying_at("open", "run.sh"), "import", "--yes", archive)
    assert (state_of(lived_in), archive.read_bytes()) == (latest, good)

    for count in (5, 7):
        killed(dying_at("shutil.move", "", count), "import", "--yes", archive)
        assert f"import {archive}" in cli("-z", "Hello?", code=1)
    cli("import", archive, "--yes")
    assert state_of(lived_in) == saved
    assert "Likes coffee now." in [path.read_text() for path in lived_in.glob("backups/*/memories/MEMORY.md")]
    cli("backup", "-o", archive)
    assert not list(tmp_path.glob(".famulus-*"))


def test_a_folder_is_made_for_a_backup_and_a_new_machine_is_told_to_add_keys(setup, cli, tmp_path):
    cli("backup", "-o", tmp_path / "usb")
    (archive,) = (tmp_path / "usb").glob("*.zip")
    setup.env["FAMULUS_HOME"] = str(tmp_path / "new")
    assert "`famulus setup` asks" in cli("import", archive, "--yes")
    write(tmp_path / "new/.env", f"SOME_API_KEY={KEY}\n", 0o600)
    assert "Those that were here stay" in cli("import", archive, "--yes")
