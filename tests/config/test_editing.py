from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from famulus.config import set_secret, set_setting, unset_secret, unset_setting
from famulus.config.secrets import read_secrets, with_secret
from famulus.config.splicing import splice
from famulus.core.errors import BadInput, NotFound
from famulus.support.yaml import load_yaml

COMMENTED = """\
# My settings
model:
    default:   "old"   # the cheap one
    api_key: ${API_KEY}

# Limits
agent: {max_turns: 5}
terminal:
  writable:
  - /a  # photos
  cwd:
fallback_providers:
  - provider: zai  # spare
    model: glm
"""


@pytest.mark.parametrize(
    ("key", "value", "old", "new"),
    [
        ("model.default", "new", '  "old"', "new"),
        ("model", "new", '  "old"', "new"),
        ("model.provider", "zai", "${API_KEY}\n", "${API_KEY}\n    provider: zai\n"),
        ("terminal.cwd", "/w", "cwd:\n", "cwd: /w\n"),
        ("terminal.timeout", 9, "cwd:\n", "cwd:\n  timeout: 9\n"),
        ("Agent.Max-Turns", 6, " {max_turns: 5}", "\n  max_turns: 6"),
        ("fallback_providers.0.model", "x", "glm", "x"),
        ("approvals.deny", ["* -rf"], "glm\n", "glm\napprovals:\n  deny:\n    - '* -rf'\n"),
    ],
)
def test_only_the_one_value_changes(place, load, key, value, old, new):
    load(COMMENTED, "API_KEY=s3cret")
    set_setting(place, key, value)
    assert place.config.read_text() == COMMENTED.replace(old, new)


def test_unset_removes_the_line_and_an_emptied_section(place, load):
    load(COMMENTED + "typo: 1\n")
    assert unset_setting(place, "model.api_key") and unset_setting(place, "agent.max_turns")
    assert unset_setting(place, "typo") and not unset_setting(place, "timezone")
    assert place.config.read_text() == COMMENTED.replace("    api_key: ${API_KEY}\n", "").replace(
        "agent: {max_turns: 5}\n", ""
    )


@pytest.mark.parametrize(
    ("short", "key", "value", "result"),
    [
        ("model: 3.10", "model.provider", "zai", "model: {default: '3.10', provider: zai}"),
        ("stt: off", "stt.provider", "groq", "stt: {enabled: off, provider: groq}"),
        ("auxiliary: {vision: eye}", "auxiliary.vision.key_env", "K", "auxiliary: {vision: {model: eye, key_env: K}}"),
        ("quick_commands: {d: df}", "quick_commands.d.timeout", 5, "quick_commands: {d: {command: df, timeout: 5}}"),
        ("personalities: {p: Arr}", "personalities.p.tone", "x", "personalities: {p: {system_prompt: Arr, tone: x}}"),
        ("approvals:\n  deny: a, b", "approvals.deny.0", "c", "approvals: {deny: [c, b]}"),
        ("fallback_providers: a, b", "fallback_providers.1.model", "c", "fallback_providers: [a, {model: c}]"),
        ("fallback_providers: {model: a}", "fallback_providers.0.model", "c", "fallback_providers: [{model: c}]"),
        ("""spend_limit: '{"day": 1}'""", "spend_limit.job", 2, "spend_limit: {day: 1, job: 2}"),
    ],
)
def test_what_a_short_form_said_survives_an_edit_inside_it(place, short, key, value, result):
    place.config.write_text(short)
    set_setting(place, key, value)
    assert load_yaml(place.config.read_text(), "") == load_yaml(result, "")


def test_a_short_form_can_be_unset_by_its_long_name(place, load):
    load("checkpoints: off\n")
    assert not unset_setting(place, "checkpoints.max_files") and place.config.read_text() == "checkpoints: off\n"
    assert unset_setting(place, "checkpoints.enabled") and load().settings.checkpoints.enabled


def test_encoding_and_line_ends_are_kept(place, load):
    load("# é\r\nagent:\r\n  max_turns: 5\r\n".encode("utf-16"))
    set_setting(place, "agent.max_turns", 6)
    assert place.config.read_bytes() == "# é\r\nagent:\r\n  max_turns: 6\r\n".encode("utf-16")


def test_nothing_is_written_when_the_edit_is_wrong(place):
    for text, key, value, error, complaint in [
        (COMMENTED, "agent.max_turns", "many", BadInput, "whole number"),
        (COMMENTED, "agent.max_trns", 3, NotFound, "Did you mean 'agent.max_turns'"),
        (COMMENTED, "fallback_providers.7.model", "x", BadInput, "from 0 to 1"),
        ("model: [oops\n", "timezone", "UTC", BadInput, "line 1"),
        ("- a list\n", "timezone", "UTC", BadInput, "key: value"),
        ("agent:\n  max_turns: &n 5\n  api_max_retries: *n\n", "agent.max_turns", 6, BadInput, "anchor"),
    ]:
        place.config.write_text(text)
        with pytest.raises(error, match=complaint):
            set_setting(place, key, value)
        assert place.config.read_text() == text


def test_faults_can_be_mended_one_at_a_time(place, load):
    place.config.write_text("agent:\n  max_turns: x\n  api_max_retries: y\n")
    set_setting(place, "agent.max_turns", 3)
    unset_setting(place, "agent.api_max_retries")
    assert load().settings.agent.max_turns == 3


def test_edits_at_the_same_time_all_survive(place, load):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: set_setting(place, f"providers.p{n}.name", "x"), range(8)))
    assert len(load().settings.providers) == 8


def test_a_secret_round_trips_and_notes_stay_notes(place, load):
    load(env="# keys\nexport A=old # mine\nB=2 # note\n\nA=older\nc=3\nCc=4")
    set_secret(place, "A", 'k9#p"q')
    set_secret(place, "NEW", "n")
    assert unset_secret(place, "C") and unset_secret(place, "CC") and not unset_secret(place, "C")
    assert place.env.read_text() == "# keys\nexport A='k9#p\"q' # mine\nB=2 # note\n\nNEW=n\n"
    assert load().env == {"A": 'k9#p"q', "B": "2", "NEW": "n"}


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.text(st.sampled_from("a #'\"\\$\n\r\t{}=:-é“”\u00a0[&*")))
@example("${HOME}\n$${HOME}")
@example("“quoted”")
def test_any_text_round_trips(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "round-trip.env"
    path.write_bytes(with_secret(with_secret("A=1\nZ='2'\n", "A", value), "A", value).encode())
    assert read_secrets(path, {"HOME": "/h"}) == ({"A": value, "Z": "2"}, [])
    assert load_yaml(splice(COMMENTED, path, ("model", "default"), value), "")["model"]["default"] == value
