"""`update` and `uninstall`, on copies of the program that each test makes for itself."""

import compileall
import shutil
import subprocess
import sys
import sysconfig

import pytest

from famulus.chat.health import read_health
from famulus.core.home import Home
from famulus.gateway import control
from famulus.upkeep.installation import PACKAGE
from tests.cli.test_packaging import ENVIRON
from tests.fakes import managers
from tests.upkeep.helpers import state_of, write

pytestmark = pytest.mark.slow
MIGRATION = "src/famulus/journal/migrations/999_next.sql"


def git(folder, *arguments):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


class Site:
    """An upstream repository, a clone of it, and a Python environment that borrows this one's libraries."""

    def __init__(self, folder, setup, first_release):
        self.upstream, self.clone, self.setup = folder / "upstream", folder / "clone", setup
        git(folder, "clone", first_release, self.upstream)
        shutil.copytree(first_release, self.clone)
        git(self.clone, "remote", "add", "origin", self.upstream)
        self.venv = self.clone / ".venv"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.venv], check=True)
        self.libraries = next(self.venv.glob("lib/*/site-packages"))
        write(self.libraries / "borrowed.pth", f"{self.clone / 'src'}\n{sysconfig.get_path('purelib')}\n")
        self.env = {name: value for name, value in setup.env.items() if name != "PYTHONPATH"}

    def release(self, tag, files):
        if tag:
            files = {"src/famulus/core/version.py": f'__version__ = "{tag[1:]}"\n', **files}
        for name, text in files.items():
            write(self.upstream / name, text)
        git(self.upstream, "add", "-A")
        git(self.upstream, "commit", "-m", "Change")
        if tag:
            git(self.upstream, "tag", "-a", "-m", tag, tag)

    def python(self, *arguments, code=0):
        command = [self.venv / "bin/python", *arguments]
        done = subprocess.run(command, env=self.env, cwd=self.setup.workspace, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    def __call__(self, *arguments, code=0):
        return self.python("-m", "famulus", *arguments, code=code)

    @property
    def version(self):
        return self("--version").split()[1]


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    """Compiled once, for all the copies."""
    folder = tmp_path_factory.mktemp("release")
    shutil.copytree(PACKAGE, folder / "src/famulus", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "constraints.txt", "README.md", "LICENSE", ".gitignore", "scripts/run"):
        write(folder / name, (PACKAGE.parents[1] / name).read_text())
    write(folder / "src/famulus/core/version.py", '__version__ = "1.0.0"\n')
    for command in ("init -b main", "add -A", "commit -m First", "tag -a -m v1.0.0 v1.0.0", "gc"):
        git(folder, *command.split())
    compileall.compile_dir(folder / "src", quiet=1)
    return folder


@pytest.fixture
def site(tmp_path, setup, cli, first_release, model):
    model.always("Kept.")
    cli("-z", "Something to keep.")
    cli("sessions", "stats")
    yield Site(tmp_path, setup, first_release)
    control.stop(Home(setup.home))


def test_an_update_migrates_and_restarts_the_gateway(site, setup, cli):
    site.release("v1.9.0", {})
    site.release("v1.10.0", {MIGRATION: "CREATE TABLE next (x);\n"})
    site.release("", {"NEWS": "unreleased"})
    assert "v1.10.0 is available" in site("-z", "/update")
    write(site.clone / "README.md", "mine")
    assert "changes of yours" in site("update", code=1)
    git(site.clone, "checkout", "README.md")

    site("gateway", "start")
    assert "Updated from v1.0.0 to v1.10.0" in site("update")
    assert read_health(Home(setup.home)).version == "1.10.0"
    journal = state_of(setup.home)["state.db"]
    assert "next" in journal and "Something to keep." in str(journal["entries"])
    assert not (site.clone / "NEWS").exists() and not (setup.home / "update").exists()
    assert "up to date" in site("update")
    assert "main (" in site("update", "--check", "--channel", "main")
    assert "newer Famulus" in cli("sessions", "list", code=1)


def test_a_version_that_migrates_and_then_fails_is_rolled_back(site, setup):
    site.release(
        "v1.1.0", {MIGRATION: "DELETE FROM entries;\n", "src/famulus/gateway/process.py": "raise SystemExit(3)"}
    )
    site("gateway", "start")
    entries = state_of(setup.home)["state.db"]["entries"]
    assert "v1.0.0 was put back" in site("update", code=1)
    assert read_health(Home(setup.home)).version == "1.0.0"
    assert state_of(setup.home)["state.db"]["entries"] == entries != []
    assert not git(site.clone, "status", "--porcelain")


def test_after_a_kill_it_is_undone_or_finished_even_if_the_program_is_broken(site, setup):
    write(once := setup.workspace / "once", "")
    before = state_of(setup.home)
    site.release("v1.1.0", {"src/famulus/__main__.py": f"import os\nos.remove('{once}')\nos.kill(os.getppid(), 9)\n"})
    assert str(setup.home / "update") in site("update", code=-9)
    (site.clone / ".git/index.lock").touch()
    write(site.clone / "src/famulus/__init__.py", "half writ")
    assert "v1.0.0 was put back" in site.python(setup.home / "update", code=1)
    assert (site.version, state_of(setup.home)) == ("1.0.0", before)
    assert "half writ" in next(setup.home.glob("backups/*.patch")).read_text()

    git(site.upstream, "checkout", "v1.0.0", "src/famulus/__main__.py")
    killer = f"import os\nif os.path.exists('{once}'):\n    os.remove('{once}')\n    os.kill(os.getppid(), 9)\n"
    site.release("v1.2.0", {"src/famulus/tools/killer.py": killer})
    write(once, "")
    site("update", code=-9)
    assert "interrupted" in site("doctor", "--offline", code=1)
    assert "Updated from v1.0.0 to v1.2.0" in site("update")
    assert state_of(setup.home) == before


def test_uninstall_keeps_data_unless_told_otherwise(site, setup, tmp_path):
    (folder := tmp_path / "user/.local/bin").mkdir(parents=True)
    (folder / "famulus").symlink_to(site.clone / "scripts/run")
    write(unit := tmp_path / "user/.config/systemd/user/other.service", "not ours")
    site.env["PATH"] = f"{managers.install(tmp_path / 'bin')}:/usr/bin:/bin"
    site("setup", "--service")
    site("gateway", "stop")
    before = state_of(setup.home)
    assert "--yes" in site("uninstall", code=1)
    site.env["FAMULUS_HOME"] = str(tmp_path / "user")
    assert "may hold more" in site("uninstall", "--full", "--dry-run", code=1)
    site.env["FAMULUS_HOME"] = str(setup.home)

    shutil.copytree(site.venv, spare := tmp_path / "spare", symlinks=True)
    site("uninstall", "--yes")
    assert list(unit.parent.iterdir()) == [unit] and "disable --now" in (tmp_path / "bin/calls").read_text()
    assert not site.venv.exists() and not list(folder.iterdir())
    assert state_of(setup.home) == before and (site.clone / "src").exists()
    spare.rename(site.venv)
    site("uninstall", "--full", "--yes")
    assert not setup.home.exists()


@pytest.mark.timeout(600)
@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")
@pytest.mark.parametrize("kind", ["git URL", "editable clone"])
def test_a_real_installation_gets_new_dependencies_and_can_be_removed(site, setup, tmp_path, kind):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv := tmp_path / "installed"], check=True)
    site.venv, site.env = venv, ENVIRON | {"FAMULUS_HOME": str(setup.home)}
    site.env.pop("PYTHONDONTWRITEBYTECODE", None)  # or every command would compile all that it imports
    source = [f"git+{site.upstream.as_uri()}"] if kind == "git URL" else ["-e", site.clone]
    subprocess.run(["uv", "pip", "install", "-q", "--python", venv, *source], env=ENVIRON, check=True)
    project = (site.upstream / "pyproject.toml").read_text().replace('  "tzdata",', '  "tzdata",\n  "iniconfig",')
    site.release("v1.1.0", {"pyproject.toml": project, "src/famulus/tools/novelty.py": "import iniconfig\n"})
    assert "to v1.1.0" in site("update")
    site.release("v1.2.0", {"src/famulus/tools/novelty.py": "import no_such_module\n"})
    assert "was put back" in site("update", code=1)
    assert site.version == "1.1.0" and "Something" in site("sessions", "search", "keep")
    site.env["HOME"] = setup.env["HOME"]  # only installing needs the real one, for its cache and settings
    site("uninstall", "--yes")
    assert not (venv / "bin/famulus").exists() and (setup.home / "state.db").exists()
