"""What holds for the platforms taken together."""

import json
import runpy
import sys
from pathlib import Path

import pytest

from famulus.channels import built_in_manifests
from tests.channels.bare import configured
from tests.channels.contract import shows
from tests.channels.test_telegram_contract import TelegramWorld
from tests.fakes.telegram import FakeTelegram
from tests.gateway.running import gateway_process

SDKS = {"aiohttp", "aiosmtplib", "cryptography", "imapclient", "neonize", "nio", "segno", "slack_sdk", "wsproto"}
TELLING_ITS_IMPORTS = """
import atexit, json, runpy, sys
atexit.register(lambda: json.dump(list(sys.modules), open("modules.json", "w")))
runpy.run_module("famulus", run_name="__main__")
"""


@pytest.mark.slow
async def test_a_gateway_for_telegram_imports_no_other_adapter_or_sdk(setup, model):
    model.always("ok")
    with FakeTelegram() as fake:
        world = configured(setup, TelegramWorld(fake))
        setup.env["TELEGRAM_ALLOWED_USERS"] = world.user
        async with gateway_process(setup, program=("-c", TELLING_ITS_IMPORTS)) as process:
            await world.say("hello", user=world.user)
            await shows(world, "ok")
            process.terminate()
            process.wait(60)
    modules = json.loads((setup.workspace / "modules.json").read_text())
    platforms = {name.split(".")[2] for name in modules if name.startswith("famulus.channels.") and name.count(".") > 2}
    assert platforms == {"telegram"} and not SDKS & set(modules)


@pytest.mark.slow
def test_the_table_of_abilities_is_whole_and_up_to_date():
    references = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "references.py"))
    page = (references["DOCS"] / "platforms" / "README.md").read_text(encoding="utf-8")
    assert all(part in page for part in references["platforms_page"]()), "run scripts/references.py"
    assert all(manifest.tested_against and f"[{manifest.title}](" in page for manifest in built_in_manifests())


def test_the_manifests_import_nothing_but_the_standard_library_and_the_core():
    for manifest in built_in_manifests():
        source = Path(sys.modules[f"famulus.channels.{manifest.id}"].__file__).read_text()
        imported = [line.split()[1] for line in source.splitlines() if line.startswith(("import ", "from "))]
        foreign = [name for name in imported if name.partition(".")[0] not in sys.stdlib_module_names]
        assert all(name.startswith("famulus.core.") for name in foreign), manifest.id
