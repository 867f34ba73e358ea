"""The sandbox's own package caches. Programs outside run what is in the user's, so commands must not write there."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from famulus.support.posix import nofollow

_FOLDERS = {
    "XDG_CACHE_HOME": "xdg",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "POETRY_CACHE_DIR": "poetry",
    "npm_config_cache": "npm",
    "YARN_CACHE_FOLDER": "yarn",
    "YARN_GLOBAL_FOLDER": "yarn-berry",
    "PNPM_HOME": "pnpm",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "DENO_DIR": "deno",
    "CARGO_HOME": "cargo",
    "GOCACHE": "go-build",
    "GOPATH": "go",
    "GOMODCACHE": "go/pkg/mod",
    "GRADLE_USER_HOME": "gradle",
    "COMPOSER_CACHE_DIR": "composer",
    "CCACHE_DIR": "ccache",
}


def variables(root: str, env: Mapping[str, str]) -> dict[str, str]:
    maven = f"{env.get('MAVEN_OPTS', '')} -Dmaven.repo.local={root}/maven".strip()
    return {name: f"{root}/{folder}" for name, folder in _FOLDERS.items()} | {"MAVEN_OPTS": maven}


def link_settings(root: str, cargo_home: str) -> None:
    """Cargo keeps its settings with its cache, so the user's are linked in."""
    with suppress(OSError):
        for name in ("config.toml", "config"):
            if (settings := Path(cargo_home, name)).is_file():
                nofollow.make_folder(f"{root}/cargo")
                nofollow.symlink(f"{root}/cargo/{name}", str(settings))
