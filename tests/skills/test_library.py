import pytest

from famulus.core.errors import NotFound
from famulus.features.skills import catalog, index
from famulus.features.skills.library import Library
from famulus.features.skills.loading import preload
from famulus.features.skills.stored import Usage
from tests.helpers import eventually, said, slash, use
from tests.skills.helpers import put, text

MEALS = "Plan meals. Trigger: dinner talk"


@pytest.mark.parametrize(
    ("content", "name", "description"),
    [
        (text("meals", MEALS), "meals", MEALS),
        (text("meals", MEALS, head="tags: [a, b]\n"), "meals", MEALS),
        (text("Meal Planner", "Plans."), "meal-planner", "Plans."),
        (text("../../etc", "Plans."), "etc", "Plans."),
        (text("meals", ">\n  Plan\n  meals.", head="author: a: b\n"), "meals", "Plan meals."),
        (text("meals", '"Plan" your meals'), "meals", '"Plan" your meals'),
        (text("meals", "“Plan meals.”"), "meals", "Plan meals."),
        (text("meals", "[TODO] plan"), "meals", "[TODO] plan"),
        ("# Meals\n\nPlan the week.\n", "folder", "Plan the week."),
        ("---\nname: meals\n---\n# Meals\n", "meals", "Meals"),
        ("\n\n" + text("meals", "Plans."), "meals", "Plans."),
        (text("meals", "Crêpes.").replace("\n", "\r\n").encode("utf-8-sig"), "meals", "Crêpes."),
        (text("meals", "Crêpes.").encode("utf-16"), "meals", "Crêpes."),
        (text("meals", "Crêpes.").encode("cp1252"), "meals", "Crêpes."),
    ],
)
def test_loads_what_is_in_the_wild(library, content, name, description):
    put(library.root, "food/folder", content)
    skill = library.get(name)
    assert (skill.name, skill.description, skill.category) == (name, description, "food")
    assert library.get("food/folder") == skill


@pytest.mark.parametrize(
    "head",
    [
        "metadata:\n  hermes:\n    requires_toolsets: [web]\n",
        "metadata:\n\thermes:\n\t\trequires_toolsets: [web]\n",
        'metadata: {"hermes": {"requires_toolsets": ["web"]}}\n',
        """metadata: '{"hermes": {"requires_tools": ["web"]}}'\n""",
        "metadata:\n  requires_toolsets: web\n",
    ],
)
def test_a_skill_is_hidden_without_its_tools(library, head):
    put(library.root, "surf", text("surf", MEALS, head=head))
    put(library.root, "paddle", text("paddle", head="metadata:\n  hermes:\n    fallback_for_toolsets: [web]\n"))
    with_web, without = index.render(library, {"web"}), index.render(library, set())
    assert ("surf" in with_web, "paddle" in with_web, "surf" in without, "paddle" in without) == (1, 0, 0, 1)


async def test_unloadable_skills_are_listed_with_file_and_reason(library, session, model):
    put(library.root, "blank", "")
    put(library.root, "binary", bytes(range(256)))
    put(library.root, "huge", text("huge", body="x" * 250_001))
    put(library.root, "a/twin")
    put(library.root, "b/twin")
    put(library.root, "copy", text("twin"))
    (library.root / "a/loop").symlink_to(library.root)
    listing = (await use(session, model, "skills_list")).text
    for reason in ("is empty", "is not a text file", "is over 250,000", "has the same name"):
        assert f"SKILL.md {reason}" in listing
    assert "- twin:" in listing and "- copy:" in listing
    assert "blank/SKILL.md is empty" in (await use(session, model, "skill_view", name="blank")).text


def test_external_folders_platforms_and_disabled(setup, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    setup.configure(skills={"external_dirs": ["~/team", "/nowhere", "~skills"], "disabled": ["off"]})
    library = Library(setup.config())
    for name in ("shared", "both"):
        put(tmp_path / "user/team", name)
    for name in ("both", "off"):
        put(library.root, name)
    put(library.root, "registry", text("registry", head="platforms: [windows]\n"))
    found = {skill.name: skill.origin for skill in library.enabled() if skill.origin != "bundled"}
    assert found == {"both": "home", "shared": "external"}


async def test_a_large_library_keeps_to_its_budget_and_is_parsed_once(library, session, model, monkeypatch):
    for number in range(1500):
        put(library.root, f"group-{number % 7}/chore-{number}", text(f"chore-{number}", f"Do chore 第{number} " * 9))
    put(library.root, "zebra", text("zebra", "Shrink photos for the family album."))
    library.mark("chore-999", pinned=True)
    first = index.render(library, set())
    assert len(first.encode()) <= index.BUDGET and "- chore-999:" in first and "zebra" not in first

    parsed, read = [], catalog.read_document
    monkeypatch.setattr(catalog, "read_document", lambda path: parsed.append(path) or read(path))
    assert (await use(session, model, "skills_list", query="resizing my pictures")).text.startswith("- zebra:")
    await use(session, model, "skill_view", name="chore-1")
    assert not parsed and index.render(library, set()) == first
    put(library.root, "zebra", text("zebra", "Count stripes."))
    assert library.get("zebra").description == "Count stripes." and len(parsed) == 1


async def test_a_message_does_not_wait_for_a_large_library(library, session, model, monkeypatch):
    model.script("ok", "ok", "ok")
    for number in range(300):
        put(library.root, f"chore-{number}", text(f"chore-{number}"))
    await session.run("Hello")
    put(library.root, "aardvark", text("aardvark", "Count ants."))
    monkeypatch.setattr("famulus.features.skills._REFRESH_SECONDS", 0)
    await session.run("Hello again")
    assert "Count ants" not in said(model.requests[-1])

    async def is_listed():
        await session.run("And now?")
        return "Count ants" in said(model.requests[-1])

    await eventually(is_listed)


def test_a_damaged_cache_is_made_again(library):
    put(library.root, "coffee")
    library.catalog()
    (library.config.home.cache / "skills.msgpack").write_bytes(b"\xc1junk")
    assert library.get("coffee")


async def test_a_new_skill_rides_on_the_next_message(library, session, model):
    model.script("ok", "ok")
    await session.run("hi")
    put(library.root, "coffee")
    await session.run("again")
    first, second = model.requests
    assert second["messages"][:2] == first["messages"] and "- coffee: Descale" in said(second)


async def test_three_levels_of_loading(setup, engine, session, model, tmp_path):
    await setup.apply(engine, skills={"config": {"shop": {"town": "Oslo"}}})
    head = (
        "required_environment_variables:\n  - name: BEAN_TOKEN\n  - {name: SPARE, optional: true}\n"
        "metadata:\n  hermes:\n    config:\n      - {key: shop.town}\n      - {key: cups, default: 2}\n"
    )
    body = "Run ${HERMES_SKILL_DIR}/scripts/a.sh as ${HERMES_SESSION_ID}."
    folder = put(setup.home / "skills", "coffee", text("coffee", body=body, head=head), {"scripts/a.sh": "echo deep"})
    (folder / "leak").symlink_to(setup.home / "config.yaml")
    shown = (await use(session, model, "skill_view", name="coffee")).text
    assert f"Run {folder}/scripts/a.sh as {session.id}." in shown and "deep" not in shown
    assert "It needs BEAN_TOKEN:" in shown and "shop.town = Oslo" in shown and "cups = 2" in shown
    assert (await use(session, model, "skill_view", name="coffee", file_path="scripts/a.sh")).text == "echo deep"
    for path in ("../../config.yaml", str(setup.home / "config.yaml"), "leak", "missing.md"):
        assert (await use(session, model, "skill_view", name="coffee", file_path=path)).is_error


async def test_slash_command_and_preloading(library, session):
    put(library.root, "make-coffee")
    outcome = await slash(session, "/make_coffee two cups")
    assert outcome.submit.text == "two cups" and "citric acid" in outcome.submit.context
    assert (await preload(session, ["make-coffee,make-coffee"])).count("citric acid") == 1
    assert library.usage.read()["make-coffee"].use_count == 1
    with pytest.raises(NotFound, match="Did you mean 'make-coffee'"):
        await preload(session, ["make-cofee"])


async def test_a_damaged_record_is_kept_and_does_not_stop_a_skill(library, session, model):
    put(library.root, "coffee")
    (library.root / ".usage.json").write_text("{broken")
    assert "citric" in (await use(session, model, "skill_view", name="coffee")).text
    patch = await use(session, model, "skill_manage", action="patch", name="coffee", old_string="1.", new_string="-")
    assert ".usage.json is damaged" in patch.text and (library.root / ".usage.json").read_text() == "{broken"


def test_an_importer_hands_over_authorship(library):
    for name in ("theirs", "ours"):
        put(library.root, name)
    library.adopt("theirs", Usage(use_count=4))
    library.adopt("ours", Usage("agent"))
    assert library.is_agents(library.get("ours")) and not library.is_agents(library.get("theirs"))
    put(library.root, "ours", text("ours", "Edited."))
    assert not library.is_agents(library.get("ours"))


def test_frontmatter_saved_from_a_terminal_loses_its_colours():
    from famulus.features.skills.document import parse

    document = parse("---\nname: orders\n\x1b[32mdescription: Order lunch.\x1b[0m\n---\nCall them.")
    assert (document.name, document.description) == ("orders", "Order lunch.")
