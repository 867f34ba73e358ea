"""Settings as a field for each value."""

import html
import re

import pytest

from famulus.config import set_secret
from famulus.config.viewing import HIDDEN
from famulus.core.model import Price
from famulus.ui.dashboard.pages.settings import TOPICS
from famulus.ui.dashboard.rendering import version_of

FILE = """\
# My settings
model: {default: fake-model, provider: custom, base_url: "http://127.0.0.1:9/v1"}
platforms:
  telegram:
    streaming: true  # or it is too quiet
mcp_servers:
  notes:  # at work
    url: http://127.0.0.1:9/mcp
    enabled: false
    headers:
      X-Auth: open-sesame
      Authorization: Bearer ${NOTES_KEY}
quick_commands:
  note: jot ${ODD_NAME}
command_allowlist:
  - make test  # harmless
"""


@pytest.fixture
def file(setup, engine):
    set_secret(engine.config.home, "NOTES_KEY", "correct-horse-battery")
    set_secret(engine.config.home, "ODD_NAME", "plain words")
    (setup.home / "config.yaml").write_text(FILE)
    return setup.home / "config.yaml"


async def form_of(owner, key):
    page = (await owner.get("/settings", params={"q": key.partition(".")[0]})).text
    return html.unescape(re.search(rf'(?s)<form id="set-{re.escape(key)}".*?</form>', page)[0])


async def test_no_topic_shows_json_or_a_secret(owner, file):
    pages = "".join([(await owner.get("/settings", params={"section": topic})).text for topic in ("", *TOPICS)])
    assert not re.search(r'value="[\[{]|<textarea[^>]*>\n?[\[{]', pages)
    assert not re.search("open-sesame|correct-horse|plain words", pages) and 'value="jot ${ODD_NAME}"' in pages
    for row in (await owner.data("settings", q="e"))["rows"]:
        assert f'"{row["key"]}"' in pages or f'"group-{row["key"]}"' in pages, row["key"]
    assert 'type="password"' in await form_of(owner, "mcp_servers.notes.headers.X-Auth")
    assert 'value="Bearer ${NOTES_KEY}"' in await form_of(owner, "mcp_servers.notes.headers.Authorization")


async def test_a_save_changes_that_value_only(owner, file):
    await owner.do("settings", key="platforms.telegram.streaming", value="false", seen=version_of("true"))
    await owner.do("settings", key="mcp_servers.notes.headers.Authorization", value="Token ${NOTES_KEY}")
    await owner.do("settings", key="command_allowlist", value="make test\r\n\r\nls a, b\r\n", lines=1)
    expected = FILE.replace("true  #", "false  #").replace("Bearer", "Token")
    assert file.read_text() == expected + "  - ls a, b\n"
    await owner.do("settings", 409, key="platforms.telegram.streaming", value="true", seen=version_of("true"))


async def test_whatever_removes_something_asks_first(owner, file):
    removing = re.findall(r"<button[^>]*\"(?:reset|remove)\": 1[^>]*>", (await owner.get("/settings?q=e")).text)
    assert len(removing) > 8 and all("data-confirm" in button for button in removing)


async def test_entries_are_added_and_removed_by_their_fields(owner, file, engine):
    async def add(key, status=200, name="", **values):
        fields = {f"value.{field.strip('_')}": value for field, value in values.items()}
        return await owner.do("settings/add", status, key=key, name=name, **fields)

    await add("model.price", 400, input="-10", output="15")
    await add("model.price", input="3", output="15")
    await add("fallback_providers", 400, provider="opnai", model="a")
    for name in "ab":
        await add("fallback_providers", provider="openai", model=name)
    await add("mcp_servers.notes.headers", name="X.Team", _="blue")
    await add("mcp_servers", 400, name="notes", url="http://127.0.0.1:9/other")
    await add("hooks", name="pre_tool_call", command="true")
    await owner.do("settings", key="fallback_providers.0", reset=1)
    settings = engine.config.settings
    assert settings.model.price == Price(3, 15) and [each.model for each in settings.fallback_providers] == ["b"]
    assert settings.mcp_servers["notes"].headers["X.Team"] == "blue" and len(settings.hooks["pre_tool_call"]) == 1
    assert "# at work" in file.read_text() and "open-sesame" in file.read_text()


async def test_a_search_for_a_chat_app_leads_to_its_setup_and_its_values(owner):
    page = (await owner.get("/settings?q=Telegram")).text
    assert "/connections?platform=telegram" in page and 'id="platforms.telegram.streaming"' in page
    await owner.do("settings", key="platforms.telegram.streaming", value="false", seen=version_of(""))


async def test_a_variable_is_saved_by_the_rule_of_the_command(owner, setup):
    await owner.do("secrets", name="timezone", value="not-a-setting")
    assert setup.config().env["TIMEZONE"] == "not-a-setting" and not setup.config().settings.timezone
    assert "mask" in (await owner.do("secrets", 400, name="TIMEZONE", value=HIDDEN))["error"]
    await owner.do("secrets", 400, name="model.default", value="other")
    await owner.do("secrets", name="TIMEZONE", remove=1)
    assert "TIMEZONE" not in setup.config().env
