"""A real llama.cpp, SmolLM2-135M and Granite 4.0 350M, as `.ci/setup.d/llama.sh` sets them up."""

import os
import socket
import subprocess
import time
from pathlib import Path

import httpx2
import pytest


def given_path(variable):
    if not Path(os.environ.get(variable, "")).is_file():
        pytest.skip(f"needs ${variable}: see .ci/setup.d/llama.sh")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def gguf():
    return given_path("FAMULUS_TEST_GGUF")


@pytest.fixture(scope="session")
def granite():
    return given_path("FAMULUS_TEST_GRANITE")


@pytest.fixture(scope="session")
def llama_server():
    return given_path("FAMULUS_TEST_LLAMA_SERVER")


@pytest.fixture(params=["llama-server", "the local extra"])
def env(request, setup):
    """An environment in which the embedded server is one or the other."""
    if request.param == "llama-server":
        setup.env["PATH"] = str(request.getfixturevalue("llama_server").parent)
    else:
        pytest.importorskip("xllamacpp", reason="needs the local extra")
        setup.env["PATH"] = os.devnull
    setup.env |= {"LLAMA_ARG_THREADS": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    return setup.env


@pytest.fixture(scope="module")
def llama(llama_server, gguf, tmp_path_factory):
    """The address of a running server."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    log = tmp_path_factory.mktemp("llama") / "log"
    options = (
        f"--host 127.0.0.1 --port {port} --jinja --offline --no-webui -c 4096 -np 1 -t 1 -fa off -ctk f32 -ctv f32"
    )
    env = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    with log.open("w") as output:
        server = subprocess.Popen([llama_server, "-m", gguf, *options.split()], env=env, stdout=output, stderr=output)
    try:
        while not is_healthy(port):
            assert server.poll() is None, log.read_text()
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


def is_healthy(port):
    try:
        return httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    except httpx2.TransportError:
        return False
