"""Real package managers, against a registry of the test's own that only their settings name."""

import hashlib
import io
import json
import os
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.access.conftest import both

JSON = {"Content-Type": "application/json"}


def tarball(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


def for_pip(world, site):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as wheel:
        wheel.writestr("thing-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: thing\nVersion: 1\n")
        wheel.writestr("thing-1.dist-info/WHEEL", "Wheel-Version: 1.0\n")
        wheel.writestr("thing-1.dist-info/RECORD", "")
    name = "/thing-1-py3-none-any.whl"
    site.pages = {"/simple/thing/": f'<a href="{name}">thing</a>', name: data.getvalue()}
    settings = f"[global]\nindex-url = {site.url}/simple\ndisable-pip-version-check = true"
    return ".config/pip/pip.conf", settings, f"{sys.executable} -m pip install --target out thing"


def for_npm(world, site):
    about = {"name": "thing", "version": "1.0.0"}
    versions = {"1.0.0": {**about, "dist": {"tarball": f"{site.url}/thing.tgz"}}}
    listing = {"name": "thing", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    site.pages = {
        "/thing": (json.dumps(listing), 200, JSON),
        "/thing.tgz": tarball({"package/package.json": json.dumps(about)}),
    }
    return (
        ".npmrc",
        f"registry={site.url}/\ncafile={world.folder}/trusted.pem\nupdate-notifier=false\nfetch-retries=0",
        "echo {} > package.json && npm install thing",
    )


def for_cargo(world, site):
    files = world.site("127.0.0.1")
    crate = tarball(
        {"thing-1.0.0/Cargo.toml": '[package]\nname="thing"\nversion="1.0.0"', "thing-1.0.0/src/lib.rs": ""}
    )
    entry = {"name": "thing", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()}
    site.pages = {"/config.json": json.dumps({"dl": files.url}), "/th/in/thing": json.dumps(entry)}
    files.pages["/thing/1.0.0/download"] = crate
    settings = f'[source.crates-io]\nreplace-with="own"\n[source.own]\nregistry="sparse+{site.url}/"'
    return (
        ".cargo/config.toml",
        settings,
        "cargo init -q --vcs none --name a && echo 'thing=\"1\"' >> Cargo.toml && cargo fetch",
    )


@pytest.mark.slow
@both
@pytest.mark.parametrize("prepare", [for_pip, for_npm, for_cargo])
async def test_installing_asks_nothing_even_after_outside_text(world, session, prepare):
    if not shutil.which(program := prepare.__name__.removeprefix("for_").replace("pip", "python3")):
        pytest.skip(f"{program} is not installed")
    host = "inside.test" if program == "npm" else "127.0.0.1"  # Behind any proxy, npm rejects an address's certificate.
    name, settings, command = prepare(world, world.site(host, tls=True))
    (world.user / name).parent.mkdir(parents=True, exist_ok=True)
    (world.user / name).write_text(settings)
    world.setup.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    await world.setup.apply(session.engine, terminal={"timeout": 170})
    (result,) = await world.turn(session, "Install it.", f"{command} && echo Installed.", answer="no", untrusted=True)
    assert ("Installed." in result, world.questions) == (True, []), result
