from contextlib import ExitStack

import pytest

from famulus.features.media import providers, vendors
from tests.fakes.media import KEY, FakeVendor
from tests.gateway.conftest import telegram  # noqa: F401


@pytest.fixture
def vendor(setup, monkeypatch):
    """`vendor(name)` starts its fake and sets it up for speech, transcription and images."""
    service = vendors.service

    def only_fakes(config, provider, base_url, **options):
        assert base_url.startswith("http://127.0.0.1:"), f"The test has lost its fake, and would call {base_url}"
        return service(config, provider, base_url, **options)

    monkeypatch.setattr(vendors, "service", only_fakes)

    def start(name):
        fake = stack.enter_context(FakeVendor(name))
        if name == "openai":
            monkeypatch.setattr(providers, "OPENAI_HOST", fake.origin)
        name = name.replace("compatible", "openai")
        setup.env["FAL_KEY" if name == "fal" else f"{name.upper()}_API_KEY"] = KEY
        chosen = {"provider": name, name: {"base_url": fake.origin}}
        setup.configure(tts=chosen, stt=chosen, image_gen={"provider": name, "base_url": fake.origin})
        return fake

    with ExitStack() as stack:
        yield start
