"""A conversation moves between machines, so every folder that it uses must be the same on all of them."""

from pathlib import Path

from famulus.config.workspace import resident_workspace
from famulus.core.config import Config
from famulus.core.errors import Refused
from famulus.engine.hooks import BeforeTool

_ON_THIS_MACHINE = ("local", "docker", "podman", "singularity", "apptainer")
_WORK_IN_FOLDERS = ("terminal", "file", "code_execution")


def with_shared_folders(config: Config) -> Config:
    """The config as it is, if a worker can use it."""
    if config.settings.terminal.backend in _ON_THIS_MACHINE:
        _require_shared(config, resident_workspace(config), "The workspace (terminal.cwd)")
    for folder in config.settings.skills.external_dirs:
        _require_shared(config, folder, "The skills folder (skills.external_dirs)")
    return config


async def check_call(hook: BeforeTool) -> None:
    """A job, or a conversation that began at a terminal, may name a workspace of its own."""
    session = hook.action.context.session
    config, options = session.engine.config, session.info.options
    backend = options.backend or config.settings.terminal.backend
    if hook.action.tool.toolset in _WORK_IN_FOLDERS and backend in _ON_THIS_MACHINE:
        _require_shared(config, options.workspace or session.engine.workspace, "This conversation's workspace")


def _require_shared(config: Config, folder: str, what: str) -> None:
    def located(path: str) -> Path:
        return (config.home.root / Path(path).expanduser()).resolve()

    if not any(located(folder).is_relative_to(located(s)) for s in (".", *config.settings.journal.shared_folders)):
        raise Refused(
            f"{what} {folder} is outside the home, so each worker could see other files there. Mount it on every "
            "machine and add it to journal.shared_folders, or use a folder in the home or a remote back end."
        )
