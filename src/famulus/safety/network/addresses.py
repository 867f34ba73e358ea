"""Names, addresses and ports: how they are written, and where they lead."""

import asyncio
import re
import socket
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple
from urllib.parse import urlsplit

from famulus.core.config import Config
from famulus.core.errors import BadInput, NotFound, Refused
from famulus.support.text import one_line

PORTS = {"http": 80, "https": 443}
_NAME = re.compile(r"(\*\.)?[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_LOCAL_ENDINGS = (".localhost", ".local", ".lan", ".home", ".internal", ".home.arpa")
_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Python calls these global. They hold the metadata services of Azure and of Oracle's older cloud.
_CLOUD_INTERNAL = (ip_network("168.63.129.16/32"), ip_network("192.0.0.0/24"))


class Place(NamedTuple):
    """A host as a grant or a person names it. `*.example.org` is every name below that one."""

    host: str
    port: int = 0
    """0 for any."""

    @classmethod
    def parse(cls, text: str) -> "Place":
        """From `HOST`, `HOST:PORT` or a URL."""
        text = text.strip()
        bracketed = f"[{text}]" if ":" in text and is_address(text) else text
        try:
            url = urlsplit(text if "://" in text else f"//{bracketed}")
            host, port = _ascii((url.hostname or "").rstrip(".")), url.port
        except ValueError:
            host, port = "", None
        is_name = _NAME.fullmatch(host) and len(host) <= 253 and not re.fullmatch(r"\*\.[^.]+", host)
        if port == 0 or not (is_name or is_address(host)):
            raise BadInput(f"'{one_line(text, 80)}' is not a host. Write it like example.org or 127.0.0.1:5432.")
        return cls(host, port or 0)

    def covers(self, host: str, port: int) -> bool:
        is_below = self.host.startswith("*.") and host.endswith(self.host[1:])
        is_same = host == self.host or (host in _LOOPBACK and self.is_loopback)
        return (is_same or is_below) and self.port in (0, port)

    @property
    def is_loopback(self) -> bool:
        return self.host in _LOOPBACK

    @property
    def is_this_machine(self) -> bool:
        return self.is_loopback or self.host == "0.0.0.0" or self.host.endswith(".localhost")

    @property
    def looks_local(self) -> bool:
        """Whoever wrote it knew that it may be private. A public name can be pointed anywhere by its owner."""
        return is_address(self.host) or "." not in self.host or self.host.endswith(_LOCAL_ENDINGS)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host


def is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if not (inner := address.ipv4_mapped or address.sixtofour or translated):
            return address in _GLOBAL_UNICAST and address.is_global
        address = inner
    return address.is_global and not address.is_multicast and not any(address in net for net in _CLOUD_INTERNAL)


async def resolve(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


async def look_up(config: Config, place: Place) -> tuple[str, ...]:
    """Empty where that is left to the user's proxy, as on some networks. A bare name never is: it cannot be public."""
    try:
        return tuple(await resolve(place.host))
    except (OSError, UnicodeError) as error:
        from famulus.support.http import proxy_for

        if "." in place.host and proxy_for(f"{'http' if place.port == 80 else 'https'}://{place}", config.env):
            return ()
        raise NotFound(f"The name {place.host} cannot be looked up ({error}). Check its spelling.") from error


def are_public(found: tuple[str, ...]) -> bool:
    return all(is_public(ip_address(each)) for each in found)


def refuse_blocked(config: Config, host: str) -> None:
    name = host.lower().rstrip(".")
    if any(fnmatchcase(name, rule) or name.endswith(f".{rule}") for rule in _blocklist(config)):
        raise Refused(f"{host} is on the user's security.website_blocklist. Do not try another way to it.")


def _blocklist(config: Config) -> list[str]:
    rules: object = config.settings.security.website_blocklist
    if isinstance(rules, dict):
        rules = rules.get("domains") if rules.get("enabled", True) else ()
    if isinstance(rules, str):
        rules = [rules]
    listed = rules if isinstance(rules, list | tuple) else ()
    names = (str(rule).strip().lower().rpartition("://")[2].partition("/")[0].strip(".") for rule in listed)
    return [_ascii(name) for name in names if name]


def _ascii(name: str) -> str:
    return ".".join(each if each.isascii() else f"xn--{each.encode('punycode').decode()}" for each in name.split("."))
