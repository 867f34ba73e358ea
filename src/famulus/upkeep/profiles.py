"""Profiles: making, choosing, renaming and deleting them."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from famulus.app.compose import build_registry
from famulus.config import base_home, find_home, load_config, set_setting, unset_secret, unset_setting
from famulus.config.homes import ACTIVE_PROFILE, PROFILE_NAME
from famulus.core.errors import BadInput, FamulusError, Refused
from famulus.core.home import Home
from famulus.core.platforms import Manifest
from famulus.core.settings.gateway import ProfileRoute
from famulus.gateway import system_service
from famulus.journal import snapshots
from famulus.support.files import write_atomically
from famulus.support.text import read_text
from famulus.upkeep.homes import ensure_idle, remove_tree


class Profiles:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ, self.base = environ, base_home(environ)

    def home(self, name: str) -> Home:
        return find_home(self.base, self._environ, name)

    def active(self) -> str:
        with suppress(FileNotFoundError):
            return read_text(self.base / ACTIVE_PROFILE).strip() or "default"
        return "default"

    def use(self, name: str) -> None:
        if self.home(name).root == self.base:
            (self.base / ACTIVE_PROFILE).unlink(missing_ok=True)
        else:
            write_atomically(self.base / ACTIVE_PROFILE, f"{name}\n")

    @contextmanager
    def creating(self, name: str) -> Iterator[Home]:
        """An empty home, which is removed again if the block fails."""
        home = Home(self._vacant(name))
        self.base.mkdir(0o700, parents=True, exist_ok=True)
        home.root.mkdir(0o700, parents=True)
        try:
            yield home
        except BaseException:
            remove_tree(home.root)
            raise

    def clone(self, source: Home, home: Home) -> None:
        """Settings, keys, persona and skills. Not the bots' tokens, as two gateways must not share one."""
        for path in (source.config, source.env, source.soul):
            if path.exists():
                shutil.copy(path, home.root / path.name)
        if source.skills.is_dir():
            shutil.copytree(source.skills, home.skills, symlinks=True)
        config = load_config(home.root, environ=self._environ)
        for manifest in build_registry(config).all(Manifest).values():
            for variable in manifest.variables:
                if variable.name in config.private and (variable.required or variable.secret):
                    unset_secret(home, variable.name)
        if config.settings.gateway.profile_routes:
            unset_setting(home, "gateway.profile_routes")
        if config.settings.journal.url:
            unset_setting(home, "journal.url")  # or both would write to one database
        if config.settings.health.ping_url:
            unset_setting(home, "health.ping_url")  # or one's pings would hide that the other is down

    def rename(self, old: str, new: str) -> None:
        home, target = self._idle(old), self._vacant(new)
        if system_service.manager_for(home, self._environ).file.exists():
            raise Refused(f"'{old}' has a service. Remove it first, with `famulus -p {old} gateway uninstall`.")
        routes = self.routes()
        home.root.rename(target)
        if self.active() == old:
            self.use(new)
        if any(route.profile == old for route in routes):
            self.set_routes([replace(route, profile=new) if route.profile == old else route for route in routes])
        snapshots.relocate(Home(target).database, str(home.root), str(target))

    def delete(self, name: str) -> None:
        routes = []
        with suppress(FamulusError):
            routes = [route.chat for route in self.routes() if route.profile == name]
        if routes and name != "default":  # its chats would otherwise pass to the default profile unnoticed
            raise Refused(f"{routes[0]} is routed to '{name}'. First run: famulus profile route default {routes[0]}")
        home = self._idle(name)
        if (manager := system_service.manager_for(home, self._environ)).file.exists():
            manager.uninstall()
        if self.active() == name:
            self.use("default")
        remove_tree(home.root)

    def routes(self) -> tuple[ProfileRoute, ...]:
        return load_config(self.base, environ=self._environ).settings.gateway.profile_routes

    def set_routes(self, routes: list[ProfileRoute]) -> None:
        set_setting(Home(self.base), "gateway.profile_routes", routes)

    def _idle(self, name: str) -> Home:
        if (home := self.home(name)).root == self.base:
            raise Refused("The default profile is the home itself, and stays. `famulus uninstall --full` deletes it.")
        ensure_idle(home)
        return home

    def _vacant(self, name: str) -> Path:
        if not PROFILE_NAME.fullmatch(name):
            raise BadInput(f"{name!r} is not a profile name. Use letters, digits, '.', '-' and '_'.")
        if name.lower() == "default" or (self.base / "profiles" / name).exists():
            raise BadInput(f"There is a profile '{name}' already. Choose another name.")
        return self.base / "profiles" / name
