"""A 500 MB download over TLS from a loopback server: directly, and from the sandbox through the proxy."""

import asyncio
import multiprocessing
import os
import resource
import socket
import ssl
import statistics
import tempfile
import time
from pathlib import Path

from famulus.app.compose import open_engine
from famulus.config import load_config
from famulus.core import reach
from famulus.core.host import Command, Host
from famulus.core.people import OWNER
from famulus.features.access.visit import Visit
from famulus.hosts.run import run
from famulus.safety.grants import Grants, grant_of
from famulus.safety.network.authority import issue

MEGABYTES = 500
ROUNDS = 3


def serve(listener: socket.socket, certificate: Path) -> None:
    context, block = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), bytes(2**20)
    context.load_cert_chain(certificate)
    while True:
        with context.wrap_socket(listener.accept()[0], server_side=True) as client:
            client.recv(2**16)
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (MEGABYTES * len(block)))
            for _ in range(MEGABYTES):
                client.sendall(block)


async def speed(host: Host, url: str, *, unconfined: bool = False) -> float:
    """The median, in MB a second."""
    command, seconds = Command(f"curl -sS -o /dev/null -w '%{{size_download}}' {url}", unconfined=unconfined), []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        done = await run(host, command, timeout=300)
        seconds.append(time.perf_counter() - start)
        if done.text != str(MEGABYTES * 2**20):
            raise SystemExit(f"The download failed: {done.text}")
    return MEGABYTES / statistics.median(seconds)


async def measure(folder: Path, place: str) -> None:
    env = {"PATH": os.defpath, "HOME": str(folder), "SSL_CERT_FILE": str(folder / "trusted.pem")}
    (folder / "work").mkdir()
    async with open_engine(load_config(folder / "home", environ=env), workspace=folder / "work") as engine:
        host, url = await engine.host(), f"https://{place}/"
        direct = await speed(host, url, unconfined=True)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        with reach.within(Visit(engine, OWNER, typed=url)):
            inspected = await speed(host, url)
            await Grants(engine.journal).add(grant_of("host", place, OWNER.id))
            tunnelled = await speed(host, url)
        grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    print(f"Sandbox: {host.protection.name}. Direct: {direct:.0f} MB/s")
    print(f"Tunnelled: {tunnelled:.0f} MB/s ({tunnelled / direct:.2f} of direct)")
    print(f"With TLS ending at the proxy: {inspected:.0f} MB/s ({inspected / direct:.2f} of direct)")
    print(f"Peak memory grew by {grown:.0f} MB")


def main() -> None:
    with tempfile.TemporaryDirectory() as name, socket.create_server(("127.0.0.1", 0)) as listener:
        folder, authority = Path(name), issue()
        (folder / "trusted.pem").write_bytes(authority[authority.index(b"-----BEGIN CERT") :])
        (folder / "server.pem").write_bytes(issue("127.0.0.1", authority))
        server = multiprocessing.Process(target=serve, args=(listener, folder / "server.pem"), daemon=True)
        server.start()
        try:
            asyncio.run(measure(folder, f"127.0.0.1:{listener.getsockname()[1]}"))
        finally:
            server.kill()


if __name__ == "__main__":
    main()
