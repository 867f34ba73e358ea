"""What the conformance runner starts: Famulus, with the runner's server configured and a model that calls its tools.

It does what a user would: signs in when told to, and accepts a form's defaults.
"""

import asyncio
import json
import os
import sys
import tempfile
from pathlib import Path

import httpx2

from famulus.app.compose import open_engine
from famulus.core.entries import Entry, Input, Question, TurnEnd
from famulus.core.errors import FamulusError
from famulus.core.messages import ToolResult
from famulus.features.mcp import oauth
from famulus.features.mcp.server import Server
from tests.fakes.chat import Call, FakeModel
from tests.helpers import Setup, bodies, slash


async def visit(url):
    async with httpx2.AsyncClient(trust_env=False) as browser:
        return (await browser.get(url)).headers["Location"]


def server_settings(url, scenario, given, home):
    if not scenario.startswith("auth/"):
        return {"url": url}
    client = {key: given[key] for key in ("client_id", "client_secret") if key in given}
    if client:  # whoever registered a client knows where
        metadata = httpx2.get(url.replace("/mcp", "/.well-known/oauth-protected-resource/mcp"), trust_env=False)
        client["issuer"] = metadata.json()["authorization_servers"][0]
    if "private_key_pem" in given:
        (home / "client.pem").write_text(given["private_key_pem"])
        client["private_key_file"] = "client.pem"
    if "client-credentials" in scenario:
        client["grant"] = "client_credentials"
    if "oauth-metadata-backcompat" in scenario:  # its metadata names another issuer than the one it is served by
        client["check_issuer"] = False
    if "cimd" in scenario:
        client["client_metadata_url"] = "https://conformance-test.local/client-metadata.json"
    return {"url": url, "auth": "oauth", "oauth": client}


async def use_every_tool(session, model):
    """All that the user would then have been told."""
    told = (await slash(session, "/reload-mcp")).text
    names = [name for name in await session.tools() if name.startswith("mcp__")]
    model.script(*(Call(name, {"a": 2, "b": 3}) for name in names), "Done.")
    with session.events() as feed:
        await session.submit(Input("Use the tools.", attended=True))
        async for event in feed:
            match event:
                case Entry(body=Question(id=question)):
                    await session.answer(question, "skip")
                case Entry(body=TurnEnd()):
                    break
    return "\n".join([told, *(result.text for result in await bodies(session, ToolResult))])


async def main(url, folder, model):
    given = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    setup = Setup(folder, folder, {"FAMULUS_NO_DISCOVERY": "1"})
    setup.configure(
        model={"provider": "custom", "default": "fake", "base_url": model.url, "price": {"input": 1, "output": 1}},
        mcp_servers={"tested": server_settings(url, os.environ["MCP_CONFORMANCE_SCENARIO"], given, folder)},
        approvals={"mode": "off"},
    )
    async with open_engine(setup.config(), workspace=folder) as engine:
        for logins_left in (2, 1, 0):
            print(told := await use_every_tool(await engine.new_session(), model))
            if "famulus mcp login" not in told or not logins_left:
                break
            await oauth.login(Server(engine, "tested", engine.config.settings.mcp_servers["tested"]), visit)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, FakeModel() as fake:
        try:
            asyncio.run(main(sys.argv[1], Path(scratch), fake))
        except FamulusError as error:
            sys.exit(str(error))
