"""Reading a home of OpenClaw. Its default agent becomes the home, and each other agent a profile."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from famulus.features.skills.document import listed, slug
from famulus.migrate import reading
from famulus.migrate.homes import OPENCLAW_CONFIGS, OPENCLAW_WORKSPACES
from famulus.migrate.model import Imported
from famulus.migrate.openclaw import channels, history, jobs, notes, restrictions
from famulus.migrate.openclaw.config import Settings
from famulus.migrate.openclaw.databases import Database
from famulus.migrate.openclaw.settings import read_settings
from famulus.migrate.reading import Snapshots, children, dig, section, text_in
from famulus.migrate.report import Report

_READ = (*OPENCLAW_CONFIGS, "agents", "credentials", "cron", "skills", "exec-approvals.json", "logs")
_CONVERTED = "SOUL.md IDENTITY.md AGENTS.md TOOLS.md MEMORY.md memory.md USER.md HEARTBEAT.md memory skills .agents"
_REASONS = {
    **dict.fromkeys(("hooks", "extensions", "plugins"), "They are JavaScript for OpenClaw. See docs/extending.md."),
    "state": "Its jobs, approved users and approved commands are read. Enter again any key that it holds.",
}


def read(root: Path, environ: Mapping[str, str], snapshots: Snapshots) -> list[Imported]:
    report, user = Report(), Path(environ.get("HOME") or Path.home())
    path = next((root / name for name in OPENCLAW_CONFIGS if (root / name).exists()), root / OPENCLAW_CONFIGS[0])
    data = Settings.load(path, report)
    agents = [agent for agent in listed(dig(data, "agents.list")) if dig(agent, "id")]
    agents += [section(agent) | {"id": id} for id, agent in section(data, "agents.entries").items()]
    main, *others = sorted(agents, key=lambda agent: not agent.get("default")) or [{"id": "main"}]
    state = Database(root / "state" / "openclaw.sqlite", snapshots, report)
    stored_jobs = jobs.stored(root, report, state)
    everyone, workspaces = [], []
    other_ids = [agent["id"] for agent in others]
    for agent in (main, *others):
        id, is_main = str(agent["id"]), agent is main
        everyone.append(found := Imported(root, report if is_main else Report(slug(id) or "openclaw")))
        config = Settings(found, data, agent)
        workspaces.append(workspace := _workspace(root, user, config, None if is_main else id))
        own = Database(root / "agents" / id / "agent" / "openclaw-agent.sqlite", snapshots, found.report)
        read_settings(found, config, id, state, own)
        _read_workspace(found, workspace, user)
        restrictions.read_skills(found, config)
        history.read(found, root / "agents" / id, own)
        for name, job in stored_jobs:
            if dig(job, "agentId") == id or (is_main and dig(job, "agentId") not in other_ids):
                with found.report.attempt("jobs", name):
                    jobs.read(found, config, job)
        if is_main or "heartbeat" in agent:
            with found.report.attempt("jobs", "Heartbeat"):
                jobs.read_heartbeat(found, config, text_in(workspace / "HEARTBEAT.md", found.report, "jobs"))
        if is_main:
            channels.read(found, config, state)
        restrictions.read_the_rest(found, config, is_main=is_main)
    for folder in children(root / "agents", report, "files"):
        if folder.name not in (main["id"], *other_ids):
            report.add("left", "files", f"agents/{folder.name}", f"{path.name} lists no such agent.")
    reading.report_the_rest(everyone[0], (*_READ, *(workspace.name for workspace in workspaces)), _REASONS)
    return everyone


def _workspace(root: Path, user: Path, config: Settings, other_agent: str | None) -> Path:
    """A home that was copied from elsewhere still names its old place, so the copy's own folder comes first."""
    named: Any = config.agent.get("workspace") if other_agent else config.get("agents.defaults.workspace")
    usual = [root / name for name in ([f"workspace-{other_agent}"] if other_agent else OPENCLAW_WORKSPACES)]
    if not isinstance(named, str) or not named:
        return next(filter(Path.is_dir, usual), usual[0])
    path = user / named[2:] if named.startswith("~/") else root / named.replace("\\", "/")
    inside = [root / path.relative_to(up) for up in path.parents if up.name in (".openclaw", ".clawdbot", ".moltbot")]
    chosen = next(filter(Path.is_dir, (*inside, path, root / path.name, *usual)), path)
    if not chosen.is_dir():
        config.report.add("left", "workspace", named, "That folder is not there.")
    return chosen


def _read_workspace(found: Imported, workspace: Path, user: Path) -> None:
    def joined(part: str, *names: str) -> str:
        texts = (text_in(workspace / name, found.report, part).strip() for name in names)
        return "\n\n".join(filter(None, texts)) + "\n"

    found.persona = joined("persona", "SOUL.md", "IDENTITY.md")
    found.instructions = joined("workspace", "AGENTS.md", "TOOLS.md")
    notes.read(found, workspace)
    places = (workspace / "skills", workspace / ".agents/skills", user / ".agents/skills", found.root / "skills")
    for folder in places:  # in OpenClaw's order of precedence
        found.skills += reading.skills_in(folder, found.report, "openclaw-imports")
    if workspace.resolve() in (found.root, *found.root.parents, user.resolve()):
        found.report.add("left", "workspace", workspace, "To go on working in it, set terminal.cwd.")
        return
    for path in children(workspace, found.report, "workspace"):
        if path.name in ("BOOTSTRAP.md", "BOOT.md", "hooks", ".openclaw"):
            found.report.add("left", "workspace", path.name, "Only OpenClaw acts on it.")
        elif path.name not in _CONVERTED.split():
            found.workspace.append(path)
