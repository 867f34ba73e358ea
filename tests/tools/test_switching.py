import json

import pytest

pytestmark = pytest.mark.slow


def test_switching_one_toolset_off_for_a_platform_leaves_the_others_as_they_were(famulus, setup):
    for name in ("homeassistant", "terminal"):
        famulus("tools", "disable", name, "--platform", "cron")
    kept = setup.config().settings.platform_toolsets["cron"]
    assert {"messaging", "image_gen", "file"} <= set(kept) and not {"homeassistant", "terminal"} & set(kept)
    listed = {row["name"]: row for row in json.loads(famulus("tools", "list", "--platform", "cron", "--json").stdout)}
    assert [listed[name]["state"] for name in ("file", "homeassistant", "messaging")] == ["on", "off", "unavailable"]
    assert "famulus gateway setup" in listed["messaging"]["note"]
