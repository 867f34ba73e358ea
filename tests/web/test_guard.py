"""Addresses are only classified here. Every connection goes to the test's own server."""

import asyncio
import gzip
import shutil
import ssl
import subprocess
from contextlib import aclosing
from ipaddress import ip_address

import pytest

from famulus.core.errors import BadInput, FamulusError, Refused
from famulus.features.browser.screen import Door, Screen
from famulus.safety.network import addresses
from famulus.safety.network.addresses import is_public, resolve
from famulus.tools.web import guard
from famulus.tools.web.fetching import fetch
from tests.fakes.web import INSIDE, Site

PRIVATE = """127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16
192.0.0.192 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fd00:ec2::254 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1
64:ff9b::a9fe:a9fe 2002:7f00:1::"""


def test_which_addresses_are_public():
    assert [address for address in PRIVATE.split() if is_public(ip_address(address))] == []
    assert all(is_public(ip_address(each)) for each in ("93.184.216.34", "2606:4700::1", "64:ff9b::5db8:d822"))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "127.1", "me:pw@127.0.0.1"])
async def test_loopback_is_refused_however_it_is_spelt(setup, site, monkeypatch, host):
    monkeypatch.setattr(addresses, "resolve", resolve)
    monkeypatch.setattr(addresses, "is_public", is_public)
    with pytest.raises(Refused, match="private or local"):
        await fetch(setup.config(), f"http://{host}:{site.server_port}/")
    assert not site.logins


async def test_it_connects_to_the_address_that_was_checked(setup, site, lookups):
    site.pages["/"] = "Hello"
    assert (await fetch(setup.config(), site.url)).data == b"Hello"
    assert lookups == ["site.test"] and site.logins[0].headers["Host"] == f"site.test:{site.server_port}"


@pytest.mark.parametrize("host", ["inside.test", "both.test", f"[{INSIDE}]"])
async def test_every_redirect_is_checked(setup, site, host):
    private = f"http://{host}:{site.server_port}/private"
    site.pages = {"/": ("", 301, {"Location": "/next"}), "/next": ("", 307, {"Location": private}), "/private": "Mine"}
    with pytest.raises(Refused, match="private or local"):
        await fetch(setup.config(), site.url)
    assert site.paths == ["/", "/next"]


async def test_the_user_can_allow_private_addresses(setup, site, monkeypatch):
    monkeypatch.setattr(addresses, "is_public", is_public)
    setup.configure(security={"allow_private_urls": True})
    site.pages["/"] = "Mine"
    assert (await fetch(setup.config(), site.url)).data == b"Mine"


async def test_certificates_are_checked_against_the_name(setup, tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=site.test -addext"
    subprocess.run([*make.split(), "subjectAltName=DNS:site.test", "-keyout", key, "-out", certificate], check=True)
    context, site = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Site()
    context.load_cert_chain(certificate, key)
    site.socket, site.pages["/"] = context.wrap_socket(site.socket, server_side=True), "Safe"
    setup.env["SSL_CERT_FILE"] = str(certificate)
    with site:
        assert (await fetch(setup.config(), f"site.test:{site.server_port}")).data == b"Safe"


@pytest.mark.parametrize("url", ["file:///notes", "view-source:http://site.test", "data:,a", "http://", "http://[", ""])
def test_only_web_urls(setup, url):
    with pytest.raises(BadInput):
        guard.web_url(setup.config(), url)


@pytest.mark.parametrize("spelling", ["plum-pudding-77", "plum%2Dpudding%2D77"])
async def test_a_secret_does_not_leave_in_a_url(setup, site, lookups, spelling):
    setup.env["SHOP_TOKEN"] = "plum-pudding-77"
    with pytest.raises(Refused, match="SHOP_TOKEN"):
        await fetch(setup.config(), f"{site.url}/?a={spelling}")
    assert not lookups


@pytest.mark.parametrize("rules", [["site.test"], ["*.test"], {"enabled": True, "domains": ["https://TEST/"]}])
async def test_the_blocklist(setup, site, rules):
    setup.configure(security={"website_blocklist": rules})
    with pytest.raises(Refused, match="blocklist"):
        await fetch(setup.config(), site.url)


async def test_limits(setup, site):
    setup.configure(web={"max_download_mb": 1})
    site.pages = {
        "/large": (gzip.compress(bytes(3 * 2**20)), 200, {"Content-Encoding": "gzip"}),
        "/loop": ("", 302, {"Location": "/loop"}),
        "/file": ("", 302, {"Location": "file:///notes"}),
    }
    for path, complaint in {"/large": "larger than 1 MB", "/loop": "redirects", "/file": "http", "/no": "404"}.items():
        with pytest.raises(FamulusError, match=complaint):
            await fetch(setup.config(), site.url + path)


async def test_a_proxy_is_used_but_not_for_private_names(setup, site):
    setup.env["HTTP_PROXY"], site.pages["/page"] = site.origin, "Relayed"
    assert (await fetch(setup.config(), "http://elsewhere.test/page")).data == b"Relayed"
    with pytest.raises(Refused):
        await fetch(setup.config(), f"{site.inside}/page")
    assert site.paths == ["http://elsewhere.test/page"]


async def test_the_browsers_proxy_goes_through_the_users_proxy(setup):
    async def proxy(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n" + head)
        writer.close()

    async with await asyncio.start_server(proxy, "127.0.0.1") as server:
        setup.env["HTTPS_PROXY"] = f"http://me:pw@127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with aclosing(Door(Screen(setup.config, local=False))) as door:
            reader, writer = await asyncio.open_connection("127.0.0.1", door.url.rpartition(":")[2])
            writer.write(b"CONNECT site.test:443 HTTP/1.1\r\nHost: site.test\r\n\r\n")
            relayed = await reader.read()
            writer.close()
    assert b"CONNECT site.test:443 " in relayed and b"Basic bWU6cHc=" in relayed
