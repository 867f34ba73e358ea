"""Real Apptainer behind the proxy."""

import pytest

from famulus.engine.operation import Caller
from famulus.features.approvals.operations import store_secret
from famulus.safety.network.addresses import Place
from tests.hosts.conftest import apptainer  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_registries")]


async def test_an_apptainer_instance_reaches_only_what_is_granted_and_sees_no_secret(apptainer, world, engine):  # noqa: F811
    api, other = world.site("api.test", tls=True), world.site("other.test")
    api.pages["/"] = lambda request: f"Hello, {request.headers['Authorization']}."
    env, image = apptainer
    world.setup.env |= env
    await store_secret(Caller(engine), "API_TOKEN", "open-sesame", [Place.parse(api.place)])
    terminal = {"backend": "singularity", "singularity_image": str(image), "env_passthrough": ["API_TOKEN"]}
    await world.setup.apply(engine, terminal=terminal)
    used, sent = await world.turn(
        await engine.new_session(),
        "Go.",
        f'echo $API_TOKEN; curl -sS -H "Authorization: $API_TOKEN" {api.url}',
        f"curl -s -d x {other.url}; curl -s --noproxy '*' -d x http://127.0.0.1:{other.server_port}",
    )
    assert "famulus.API_TOKEN.stand-in" in used and "Hello, ***********." in used
    assert [each.headers["Authorization"] for each in api.logins] == ["open-sesame"]
    assert ("not granted" in sent, other.paths) == (True, [])
