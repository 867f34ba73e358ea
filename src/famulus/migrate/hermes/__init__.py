"""Reading a home of Hermes Agent."""

from collections.abc import Mapping
from hashlib import md5
from pathlib import Path

from msgspec.structs import replace

from famulus.chat.pairing import Paired
from famulus.config.homes import PROFILE_NAME
from famulus.features.memory.files import split
from famulus.features.skills.document import slug
from famulus.features.skills.stored import Usage
from famulus.migrate import reading
from famulus.migrate.hermes import history, jobs, settings
from famulus.migrate.model import ForeignSkill, Imported
from famulus.migrate.reading import Snapshots, children, json_in, section, text_in
from famulus.migrate.report import Report

_READ = """
    config.yaml auth.json SOUL.md memories skills state.db cron scripts hooks platforms pairing profiles workspace logs
    webhook_subscriptions.json
"""
_REASONS = {
    "plugins": "Plugins are written against Hermes's own code. docs/extending.md shows how to port one.",
    "active_profile": "Choose yours with `famulus profile use`.",
    "checkpoints": "They only undo Hermes's own changes.",
    "sessions": "Conversations are read from state.db alone.",
    "mcp-tokens": "Sign in again with `famulus mcp login`.",
    "whatsapp": "Link the device again with `famulus gateway setup whatsapp`.",
}


def read(root: Path, environ: Mapping[str, str], snapshots: Snapshots) -> list[Imported]:
    found = [main := _read_profile(root, Report(), snapshots)]
    for folder in children(root / "profiles", main.report, "profiles"):
        with main.report.attempt("profiles", folder.name):
            if reading.exists(folder) and folder.is_dir() and not folder.name.startswith("."):
                usable = PROFILE_NAME.fullmatch(folder.name) and folder.name != "default"
                name = folder.name if usable else f"hermes-{slug(folder.name)[:50]}"
                found.append(_read_profile(folder, Report(name), snapshots))
    return found


def _read_profile(root: Path, report: Report, snapshots: Snapshots) -> Imported:
    found = Imported(root, report, variables=reading.variables_in(root / ".env", report))
    settings.read_keys(found)
    with report.attempt("settings", "config.yaml"):
        settings.read(found)
    found.persona = text_in(root / "SOUL.md", report, "persona")
    if isinstance(prompt := reading.section(found.settings, "agent").pop("system_prompt", ""), str) and prompt.strip():
        found.persona = f"{found.persona.strip()}\n\n{prompt.strip()}\n".lstrip()
    found.memory["memory"] = split(text_in(root / "memories" / "MEMORY.md", report, "memory"))
    found.memory["user"] = split(text_in(root / "memories" / "USER.md", report, "memory"))
    for path in children(root / "memories", report, "memory"):
        if path.name not in ("MEMORY.md", "USER.md") and not path.name.endswith(".lock"):
            report.add("left", "memory", path.name, "Only MEMORY.md and USER.md are memory.")
    found.scripts, found.hooks, found.workspace = (
        children(root / name, report, name) for name in ("scripts", "hooks", "workspace")
    )
    jobs.read(found)
    jobs.read_webhooks(found)
    _read_skills(found)
    _read_people(found)
    with report.attempt("history", "state.db"):
        if reading.exists(root / "state.db"):
            history.read(found, snapshots.open(root / "state.db"))
    reading.report_the_rest(found, _READ.split(), _REASONS)
    return found


def _read_skills(found: Imported) -> None:
    folder, report = found.root / "skills", found.report
    records = {
        slug(name): record for name, record in section(json_in(folder / ".usage.json", report, "skills")).items()
    }
    lines = text_in(folder / ".bundled_manifest", report, "skills").splitlines()
    shipped = {slug(name): mark.strip() for name, _, mark in (line.partition(":") for line in lines)}
    tasks = (*(foreign.job for foreign in found.jobs), *(webhook.task for webhook in found.webhooks))
    needed = {slug(skill.rpartition("/")[2]) for task in tasks for skill in task.skills}
    for skill in (*reading.skills_in(folder, report), *reading.skills_in(folder / ".archive", report, ".archive")):
        usage = None
        if record := records.get(skill.name):
            with report.attempt("skills", f"the usage of {skill.name}"):
                usage = Usage(pinned=section(record).get("pinned") is True)  # a pin outlasts a damaged record
                usage = replace(reading.shaped(record, Usage), pinned=usage.pinned)
        wanted = skill.name in needed or (usage and (usage.pinned or usage.use_count))
        with report.attempt("skills", skill.name):
            if not wanted and skill.name in shipped and shipped[skill.name] == _fingerprint(skill):
                report.add("left", "skills", skill.name, "It came with Hermes, and was never used or changed.")
            else:
                found.skills.append(skill._replace(usage=usage))
    if section(json_in(folder / ".hub" / "lock.json", report, "skills"), "installed"):
        why = "Skills from a hub move as your own. Install one again to get its updates."
        report.add("left", "skills", ".hub/lock.json", why)


def _fingerprint(skill: ForeignSkill) -> str:
    """As `.bundled_manifest` records it."""
    mark = md5(usedforsecurity=False)
    for path in filter(Path.is_file, sorted(skill.folder.rglob("*"))):
        mark.update(bytes(path.relative_to(skill.folder)) + path.read_bytes())
    return mark.hexdigest()


def _read_people(found: Imported) -> None:
    report, part = found.report, "approved users"
    for folder in (found.root / "platforms" / "pairing", found.root / "pairing"):
        for path in children(folder, report, part):
            platform, _, state = path.name.lower().removesuffix(".json").rpartition("-")
            if state == "pending" and json_in(path, report, part):
                report.add("left", part, path.name, "They were never approved, and can ask for a new code.")
            elif state == "approved":
                listed = json_in(path, report, part)
                users = listed if isinstance(listed, dict) else dict.fromkeys(reading.words(listed))
                for user, record in users.items():
                    name, since = (reading.dig(record, key) for key in ("user_name", "approved_at"))
                    found.people.append(Paired(platform, user.strip(), str(name or ""), reading.moment(since)))
    for path in children(found.root / "platforms", report, "files"):
        if path.name != "pairing":
            report.add("left", "files", f"platforms/{path.name}", "Sign in again with `famulus gateway setup`.")
