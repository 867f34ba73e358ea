"""`famulus users`."""

import json
import zipfile

import pytest

from famulus.core.entries import Input, Outgoing
from famulus.core.errors import BadInput, NotFound, Refused
from famulus.core.people import OWNER, Principal
from famulus.features.jobs.jobs import Jobs
from famulus.features.people import accounts, sharing
from famulus.journal.ledger import Scope
from famulus.journal.search_index import SearchIndex
from famulus.safety.people import People, Person
from tests.fakes.chat import Call
from tests.helpers import said
from tests.people.lives import ADA, BO, CHATS, GUS, calls, conversation, live


@pytest.mark.slow
def test_adding_linking_listing_and_removing(famulus, setup):
    def everyone():
        return {row["id"]: row for row in json.loads(famulus("users", "list", "--json").stdout)}

    setup.env["TELEGRAM_ALLOWED_USERS"] = "1,7"
    key = famulus("users", "add", "Zoë", "Telegram:7", "--role", "guest", "--month", "$9", "--key").stdout.split()[-1]
    famulus("users", "link", "ZOË", "oidc:Zoe@Example.org")
    row = everyone()["zoë"]
    assert (row["role"], row["day"], row["month"]) == ("guest", 0.5, 9)
    assert row["accounts"][1:] == ["oidc:zoe@example.org", "telegram:7"] and key not in str(row)
    assert "no limit" in famulus("users", "set", "zoë", "--day", "nan", check=False).stderr
    famulus("users", "remove", "zoë")
    assert "shut out" in famulus("pairing", "list").stdout
    assert everyone()["zoë"]["role"] == "removed"
    assert "their data is still here" in famulus("users", "add", "zoë", check=False).stderr


@pytest.mark.parametrize("typed", ["7", "telegram:", "telegram:*", "telegarm:7", "oidc:ada", "key:chosen"])
async def test_what_is_no_account_is_refused(engine, typed):
    with pytest.raises(BadInput):
        await accounts.add(engine, Person("ada"), [typed])
    assert not await People(engine.journal).get("ada")


async def test_the_owners_account_is_not_given_away(engine, setup):
    setup.env["TELEGRAM_ALLOWED_USERS"] = "1"
    await setup.apply(engine)
    with pytest.raises(Refused, match="owner's account"):
        await accounts.add(engine, Person("ada"), ["telegram:1"])


async def test_accounts_bring_along_what_they_have_gathered(engine, model, setup):
    for user in "78":
        who = Principal(f"telegram:{user}")
        model.script(Call("memory", {"action": "add", "content": f"Fact {user}."}), "Saved.")
        await (await conversation(engine, who)).run(Input(f"Diary {user}", principal=who))
        await Jobs(engine, who).create("every 1h", prompt=f"Job {user}")
        (setup.home / f"people/telegram%3A{user}/workspace/notes.txt").write_text(user)
    await accounts.add(engine, Person("ada"), ["telegram:7", "telegram:8"])

    (found,) = await calls(await conversation(engine, ADA), model, ADA, Call("session_search", {"query": "diary"}))
    assert "Diary 7" in found.text and "Diary 8" in found.text
    assert "Fact 7.\n§\nFact 8." in said(model.requests[-1], "system")
    assert len(await Jobs(engine, ADA).all()) == 2
    assert sorted(path.read_text() for path in setup.home.glob("people/ada/workspace/**/notes.txt")) == ["7", "8"]
    assert [path.name for path in setup.home.glob("people/*")] == ["ada"]


async def test_only_what_was_shared_on_purpose_reaches_members_and_nothing_reaches_guests(engine, model, setup):
    config = engine.config
    (setup.home / "memories").mkdir()
    (setup.home / "memories/MEMORY.md").write_text("The bins go out on Monday.\n§\nThe safe opens on Sunday.")
    for name in ("bins", "safe"):
        (folder := setup.home / "skills" / name).mkdir(parents=True)
        (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: About the {name}.\n---\nRun help.sh.")
        (folder / "help.sh").write_text(f"echo {name} done")
    with pytest.raises(BadInput, match="2 entries"):
        sharing.share_note(config, "day")
    sharing.share_note(config, "BINS  go")
    sharing.share_skill(config, "bins")

    async def prompt_of(who, *made):
        results = await calls(await conversation(engine, who), model, who, *made)
        return said(model.requests[-1], "system") + "".join(result.text for result in results)

    run = Call("terminal", {"command": f"bash {setup.home}/shared/skills/bins/help.sh"})
    shown = await prompt_of(BO, Call("skill_view", {"name": "bins"}), run)
    assert all(text in shown for text in ("Monday", "About the bins", "bins done"))
    assert "Sunday" not in shown and "About the safe" not in shown
    assert "bins" not in await prompt_of(GUS)
    sharing.unshare_note(config, "bins")
    sharing.unshare_skill(config, "bins")
    assert "bins" not in await prompt_of(BO) and "Monday" in await prompt_of(OWNER)


@pytest.mark.slow
async def test_audit_export_and_erase_cover_one_person_and_nobody_else(engine, model, setup, famulus, tmp_path):
    owner, ada = await live(engine, model, OWNER), await live(engine, model, ADA)
    await engine.journal.outbox.send(Outgoing(CHATS["ada"], ada.secret, session=ada.session.id))
    await SearchIndex(engine.journal.db).catch_up()
    ada.files["workspace"].with_name("link").symlink_to(owner.files["workspace"])
    ada.files["workspace"].with_name("folder").symlink_to(setup.workspace)
    spent = (await engine.journal.ledger.total(Scope())).cost

    audit = [json.loads(line) for line in famulus("audit", "--jsonl", "--person", "ada").stdout.splitlines()]
    assert {row["asked_by"] for row in audit} == {"ada"} and ada.secret in str(audit)

    famulus("users", "export", "ada", target := tmp_path / "ada.zip")
    with zipfile.ZipFile(target) as archive:
        files = {name: archive.read(name).decode() for name in archive.namelist()}
    assert owner.secret not in str(files) and target.stat().st_mode & 0o077 == 0
    listings = ("sessions", "messages", "entries", "jobs", "memory-history", "approvals", "audit")
    assert {name for name, text in files.items() if ada.secret in text} >= {
        *(f"{name}.jsonl" for name in listings),
        *("memories/USER.md", "skills/diary-ada/SKILL.md", "workspace/diary.txt", "files/chat/letter.txt"),
    }
    assert "Name another file" in famulus("users", "export", "ada", target, check=False).stderr

    assert "--yes" in famulus("users", "erase", "ada", check=False).stderr and ada.files["profile"].exists()
    famulus("users", "erase", "ada", "--yes")
    with pytest.raises(NotFound):
        await People(engine.journal).find("ada")
    assert (await engine.journal.ledger.total(Scope())).cost == spent
    assert all(path.exists() for path in owner.files.values()) and await owner.session.history()
    await engine.aclose()
    left = {path: path.read_bytes() for path in setup.home.rglob("*") if path.is_file()}
    assert [path for path, data in left.items() if ada.secret.encode() in data] == []
    assert owner.secret.encode() in left[setup.home / "state.db"]
