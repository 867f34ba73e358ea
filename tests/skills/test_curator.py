import json
from datetime import timedelta

from famulus.features.skills import curator
from famulus.features.skills.stored import now
from tests.fakes.chat import Reply
from tests.helpers import slash
from tests.skills.helpers import learned, put, text


def age(library, name, days):
    library.mark(name, created_at=now() - timedelta(days=days))


def tree(library):
    return {path: path.read_bytes() for path in library.root.glob("[!.]*/**/*") if path.is_file()}


def test_it_touches_only_the_agents_own_and_can_be_undone(library, cli):
    for name, days in {"old": 100, "dusty": 40, "fresh": 1, "pinned": 100, "edited": 100}.items():
        learned(library, name)
        age(library, name, days)
    put(library.root, "edited", text("edited", body="My way."))
    put(library.root, "mine")
    age(library, "mine", 999)
    cli("curator", "pin", "pinned")
    before = tree(library)

    plan = ["would archive old: unused for 100 days", "would mark dusty stale: unused for 40 days"]
    assert sorted(cli("curator", "run", "--dry-run").splitlines()) == plan and tree(library) == before
    cli("curator", "run")
    status = json.loads(cli("curator", "status", "--json"))
    assert (status["archived"], status["stale"], status["managed"]) == (["old"], ["dusty"], ["dusty", "fresh"])
    assert (library.root / ".archive/old/SKILL.md").read_text() == text("old")
    assert sorted(cli("curator", "rollback").splitlines()) == ["made dusty active", "restored old"]
    assert tree(library) == before
    assert cli("curator", "prune", "--days", 20).startswith("archived dusty")


def test_a_skill_that_a_rare_job_names_stays(library, cli):
    learned(library, "tax-return")
    age(library, "tax-return", 300)
    cli("cron", "create", "0 9 1 4 *", "File it.", "--skill", "tax-return")
    assert cli("curator", "run") == "Nothing to tidy.\n"


def test_archive_keeps_the_category_and_every_namesake(library, cli):
    for body in ("First.", "Second."):
        put(library.root, "kitchen/coffee", text("coffee", body=body))
        cli("curator", "archive", "coffee")
    cli("curator", "restore", "coffee")
    assert "Second." in (library.root / "kitchen/coffee/SKILL.md").read_text() and len(library.archived()) == 1
    assert "skills.disabled" in cli("curator", "archive", "research", code=1)


async def test_twins_are_merged_with_their_files(setup, engine, library, session, model):
    await setup.apply(engine, curator={"consolidate": True})
    learned(library, "resize-images", text("resize-images", "Resize images.", "Use mogrify."))
    learned(library, "shrink-photos", text("shrink-photos", "Shrink photos.", "Keep EXIF."), {"references/a.md": "x"})
    put(library.root, "scale-pictures", text("scale-pictures", "Scale pictures."))
    before = tree(library)
    assert "would merge shrink-photos" in (await slash(session, "/curator run --dry-run")).text and not model.requests

    model.script("KEEP", "```markdown\n" + text("resize-images", "Resize images.", "Use mogrify. Keep EXIF.") + "```")
    assert "another job" in (await slash(session, "/curator run")).text and tree(library) == before
    await slash(session, "/curator run")
    folder = library.root / "resize-images"
    assert (folder / "SKILL.md").read_text().endswith("Keep EXIF.\n") and (folder / "references/a.md").exists()
    assert library.archived() == ["shrink-photos"]
    await slash(session, "/curator rollback")
    assert tree(library) == before


async def test_it_runs_by_itself_only_when_idle_due_and_not_paused(setup, engine, library, session, model):
    model.script("ok")

    async def tidied(name):
        learned(library, name)
        age(library, name, 100)
        await curator.run_if_due(engine)
        return name in library.archived()

    await session.run("Hello.")
    await engine.settle()
    assert not await tidied("busy")
    await setup.apply(engine, curator={"min_idle_hours": 0})
    await slash(session, "/curator pause")
    assert not await tidied("paused")
    await slash(session, "/curator resume")
    assert await tidied("due")
    assert not await tidied("too-soon") and len(model.requests) == 1


async def test_a_cut_merge_changes_nothing(setup, engine, library, session, model):
    await setup.apply(engine, curator={"consolidate": True})
    learned(library, "resize-images", text("resize-images", "Resize images.", "Use mogrify."))
    learned(library, "shrink-photos", text("shrink-photos", "Shrink photos.", "Keep EXIF."))
    before = tree(library)
    model.script(Reply(text("resize-images", "Resize images.", "Use mog"), length=True))
    assert "cut short" in (await slash(session, "/curator run")).text and tree(library) == before
