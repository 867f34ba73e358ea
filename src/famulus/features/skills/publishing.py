"""Sharing a skill: as a folder, an archive, or a branch of a git repository."""

import io
import tempfile
import zipfile
from pathlib import Path

from famulus.core.errors import BadInput, Refused
from famulus.features.skills import document, scanner
from famulus.features.skills.catalog import MAIN
from famulus.features.skills.files import Files, digest, read_files, text_of, write_files
from famulus.features.skills.library import Library
from famulus.features.skills.sources import Source, git, parse_source
from famulus.safety.redaction import Redactor
from famulus.support.files import write_atomically


def prepare(library: Library, name: str) -> tuple[str, Files]:
    """Its name and files as they would be published: true to the specification, scanned and free of secrets."""
    skill = library.get(name)
    files = read_files(skill.folder, whole=True)
    if not document.conforms(document.check_name(skill.name), text := text_of(files.get(MAIN, b"")) or ""):
        text = document.conforming(skill.name, text)
    files[MAIN] = text.encode()
    for path, data in files.items():
        if Redactor(library.config).find(text_of(data) or ""):
            raise Refused(f"{skill.folder / path} holds a secret, so nothing was published. Remove it.")
    if dangers := [finding for finding in scanner.scan(files) if finding.level == "dangerous"]:
        raise Refused(f"{skill.name} is rated dangerous, so nothing was published: {dangers[0]}")
    return skill.name, files


def publish(library: Library, name: str, files: Files, destination: str) -> str:
    """Says where it went. A repository gets a new branch, and nothing that exists is replaced."""
    path = Path(destination).expanduser()
    if path.suffix in (".zip", ".skill") and "://" not in destination:
        write_atomically(_new(path), _zipped(name, files))
        return str(path)
    if path.is_dir() and path.suffix != ".git":
        write_files(_new(path / name), {}, files)
        return str(path / name)
    if (source := parse_source(destination)).kind != "git":
        raise BadInput(f"Cannot publish to {destination}. Name a folder, a new .zip file or a git repository.")
    return f"{source.location}, on the branch {_push(library, name, files, source)}"


def _new(path: Path) -> Path:
    if path.exists():
        raise Refused(f"{path} exists already. Remove it, or publish somewhere else.")
    return path


def _zipped(name: str, files: Files) -> bytes:
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for path, data in files.items():
            archive.writestr(f"{name}/{path}", data)
    return packed.getvalue()


def _push(library: Library, name: str, files: Files, source: Source) -> str:
    config, branch = library.config, f"skill/{name}-{digest(files)[:8]}"
    with tempfile.TemporaryDirectory(prefix="famulus-publish-") as scratch:
        work = Path(scratch)
        git(config, work, "clone", "-q", "--", source.location, ".")
        folder = work / (source.inner or "skills") / name
        if not folder.resolve().is_relative_to(work.resolve()):
            raise Refused(f"{source} leads out of the repository. Name a folder inside it.")
        write_files(folder, read_files(folder), files)
        git(config, work, "add", "-A")
        if not git(config, work, "status", "--porcelain"):
            raise Refused(f"{source.location} has this version of {name} already.")
        git(config, work, "commit", "-q", "-m", f"Publish the {name} skill")
        git(config, work, "push", "-q", "origin", f"HEAD:refs/heads/{branch}")
    return branch
