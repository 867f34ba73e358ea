"""The ways in which Famulus is installed, each from a fresh copy and run from somewhere else."""

import ast
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
import pytest

from famulus.channels import built_in_manifests
from famulus.ui.dashboard.app import STATIC
from tests.fakes.chat import Call, FakeModel
from tests.helpers import said
from tests.hosts.test_unprivileged import as_nobody

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

ROOT, UV = Path(__file__).parents[2], shutil.which("uv")
_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = [name for name in _PROJECT["optional-dependencies"] if name != "dev"]
# Taken at import: installers need the real cache and index settings, which fixtures hide.
ENVIRON = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "FAMULUS_"))}


def run(*command, cwd=None, **env):
    done = subprocess.run(command, cwd=cwd, env=ENVIRON | env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture
def clone(tmp_path):
    """What a commit of this working tree would hold."""
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    clone = tmp_path / "a clone"
    for name in run("git", "ls-files", "-coz", "--exclude-standard", cwd=ROOT).stdout.split("\0"):
        if (ROOT / name).is_file():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, clone / name)
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *step, cwd=clone)
    return clone


def works(program, tmp_path):
    """A turn with a tool call, in a folder that is not the checkout."""
    (folder := tmp_path / "elsewhere").mkdir(exist_ok=True)
    (folder / "click.py").write_text("raise SystemExit('imported from the working folder')")
    (folder / "note.txt").write_text("buy rye flour")
    (home := tmp_path / "installed-home").mkdir(exist_ok=True)
    with FakeModel(Call("terminal", {"command": "cat note.txt"}), "Rye.") as model:
        (home / "config.yaml").write_text(f"model: {{provider: custom, default: m, base_url: '{model.url}'}}")
        done = run(program, "-z", "What do I need?", cwd=folder, FAMULUS_HOME=str(home))
    assert done.stdout == "Rye.\n"
    assert "buy rye flour" in model.requests[-1]["messages"][-1]["content"]
    return done


def make_venv(venv):
    run(sys.executable, "-m", "venv", *(["--without-pip"] if UV else []), venv)
    return venv / "bin" / "python"


def install(python, *arguments):
    run(*([UV, "pip", "install", "--python", python] if UV else [python, "-m", "pip", "install"]), *arguments)


def build_wheel(python, clone, folder):
    run(*([UV, "build", "--wheel", "-o"] if UV else [python, "-m", "pip", "wheel", "--no-deps", "-w"]), folder, clone)
    return next(folder.glob("*.whl")).as_uri()


def imports_by_extra():
    """What the source imports once it has asked for an extra."""
    imports = {extra: [] for extra in EXTRAS}
    for file in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(text)) if "needs_extra" in (text := file.read_text()) else ():
            if isinstance(node, ast.With) and (asked := re.match(r"with needs_extra\('(\w+)'\)", ast.unparse(node))):
                imports[asked[1]] += [ast.unparse(n) for n in node.body if isinstance(n, ast.Import | ast.ImportFrom)]
    for manifest in filter(lambda manifest: manifest.extra, built_in_manifests()):
        imports[manifest.extra].append(f"import {manifest.adapter.partition(':')[0]}")
    imports["browser"].append("import famulus.features.browser.pool, playwright.async_api")
    imports["calendar"].append("import icalendar, recurring_ical_events, vobject")
    imports["local"].append("import xllamacpp")
    return {extra: "\n".join(lines) for extra, lines in imports.items()}


def test_each_extra_is_enough_by_itself(clone, tmp_path):
    if not UV:
        pytest.skip("needs uv, to be quick")
    wheel = build_wheel(None, clone, tmp_path / "dist")
    for extra, imports in imports_by_extra().items():
        assert imports, f"nothing uses the extra {extra}"
        install(python := make_venv(tmp_path / extra), "-c", ROOT / "constraints.txt", f"famulus[{extra}] @ {wheel}")
        run(python, "-c", imports, cwd=tmp_path)
        shutil.rmtree(tmp_path / extra)


class User:
    """Someone without privileges, whose home is empty: `nobody` if the tests run as root."""

    def __init__(self, home):
        self.home = home
        hidden = ("XDG_", "UV_CACHE_DIR", "PIP_CACHE_DIR", "VIRTUAL_ENV", "TMPDIR")
        self.env = {name: value for name, value in ENVIRON.items() if not name.startswith(hidden)}
        self.env |= {"HOME": str(home), "PATH": os.defpath}
        self._prefix = [] if os.geteuid() else as_nobody()

    def take_over(self):
        if self._prefix:
            run("chown", "-R", "65534:65534", self.home)

    def start(self, *command):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        options |= {"cwd": self.home / "work", "env": self.env, "start_new_session": True}
        return subprocess.Popen([*self._prefix, *command], **options)

    def run(self, *command):
        with self.start(*command) as process:
            printed = process.stdout.read()
        assert process.returncode == 0, printed
        return printed


@pytest.fixture
def user():
    if not (os.geteuid() or (shutil.which("bwrap") and shutil.which("setpriv"))):
        pytest.skip("root needs bwrap and setpriv to become an ordinary user")
    with TemporaryDirectory() as home:  # pytest's own folders are closed to others
        for name in ("work", ".famulus"):
            Path(home, name).mkdir()
        yield User(Path(home))


def install_for(user, requirement):
    """With the newest dependencies that are allowed, as people get them."""
    python = user.home / "venv/bin/python"
    user.run(sys._base_executable, "-m", "venv", *(["--without-pip"] if UV else []), user.home / "venv")
    if UV:
        user.run(shutil.copy(UV, user.home), "pip", "install", "--python", python, requirement)
    else:
        user.run(python, "-m", "pip", "install", requirement)
    return python.with_name("famulus")


def check_dashboard(user, program):
    with user.start(program, "dashboard", "--port", "0", "--no-open") as process:
        link = next(line.strip() for line in process.stdout if line.startswith("http"))
        try:
            with httpx2.Client(base_url=httpx2.URL(link).join("/"), trust_env=False) as client:
                client.get(link)
                assert "What do I need?" in client.get("/api/sessions").text
                assert client.get("/static/app.js").text == (STATIC / "app.js").read_text()
        finally:
            os.killpg(process.pid, signal.SIGTERM)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_ordinary_user_installs_a_copy_that_runs_without_the_checkout(source, clone, user, model):
    packaged = {path.relative_to(clone / "src") for path in (clone / "src").rglob("*") if path.is_file()}
    if source == "wheel":
        requirement = build_wheel(sys.executable, clone, user.home / "source")
    else:
        requirement = f"git+{Path(shutil.copytree(clone, user.home / 'source')).as_uri()}"
    settings = {"provider": "custom", "default": model.MODEL, "base_url": model.url}
    config = {"model": settings, "agent": {"disabled_toolsets": ["web", "browser"]}}
    (user.home / ".famulus/config.yaml").write_text(json.dumps(config))
    (user.home / "work/click.py").write_text("raise SystemExit('imported from the working folder')")
    user.take_over()
    program = install_for(user, f"famulus[web] @ {requirement}")
    for folder in (clone, user.home / "source"):
        shutil.rmtree(folder)

    (site,) = user.home.glob("venv/lib/*/site-packages")
    assert [path for path in packaged if not (site / path).exists()] == []
    model.script(Call("terminal", {"command": "echo rye > note.txt"}), Call("skill_view", {"name": "research"}), "Rye.")
    assert "Rye.\n" in user.run(program, "-z", "What do I need?")
    note, skill = user.home / "work/note.txt", site / "famulus/features/skills/bundled/research/SKILL.md"
    assert note.read_text() == "rye\n" and note.stat().st_uid != 0
    assert skill.read_text().strip().splitlines()[-1] in said(model.requests[-1], "tool")
    user.run(program, "checkpoints", "rollback", "last")
    assert not note.exists()
    check_dashboard(user, program)


def test_scripts_run_sets_up_once_and_again_when_dependencies_change(clone, tmp_path):
    (link := tmp_path / "famulus").symlink_to(clone / "scripts" / "run")
    assert "Setting up" in works(link, tmp_path).stderr
    assert run(link, "--version").stderr == ""
    project = clone / "pyproject.toml"
    project.write_text(project.read_text().replace("dependencies = [", 'dependencies = ["iniconfig",', 1))
    assert "Setting up" in run(link, "--version").stderr
    run(clone / ".venv" / "bin" / "python", "-c", "import iniconfig")
