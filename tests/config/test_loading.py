import stat

import pytest

from famulus.config import load_config
from famulus.core.errors import BadInput, NotFound
from famulus.core.settings import Settings


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_new_home_is_private_and_has_the_defaults(tmp_path):
    config = load_config(environ={"FAMULUS_HOME": str(tmp_path / "new" / "home")})
    assert (config.settings, config.warnings, mode(config.home.root)) == (Settings(), (), 0o700)


def test_an_open_home_is_closed(place, load):
    place.root.chmod(0o755)
    load(env="A=1")
    assert (mode(place.root), mode(place.env)) == (0o700, 0o600)


def test_profiles_are_separate_homes(place):
    (work := place.root / "profiles" / "work").mkdir(parents=True)
    environ = {"FAMULUS_HOME": str(place.root)}
    assert load_config(environ=environ, profile="work").home.root == work
    with pytest.raises(NotFound, match="Did you mean 'work'"):
        load_config(environ=environ, profile="wrok")
    with pytest.raises(BadInput, match="not a profile name"):
        load_config(environ=environ, profile="../..")
    (place.root / "active_profile").write_text("work\n")
    assert load_config(environ=environ).home.root == work
    assert load_config(environ=environ, profile="default").home.root == place.root


@pytest.mark.parametrize(
    ("text", "key", "value"),
    [
        ("model: gpt-x", "model.default", "gpt-x"),
        ("model:\n  default: 3.10", "model.default", "3.10"),
        ("model: {api_key: 0123}", "model.api_key", "0123"),
        ("model:\n  context_length: 128,000", "model.context_length", 128_000),
        ("model:\n  api_key: ${KEY}", "model.api_key", "k: #1"),
        ("model:\n  api_key: $${KEY}", "model.api_key", "${KEY}"),
        ("agent:\n  max_turns: ${TURNS:-7}", "agent.max_turns", 7),
        ("approvals: {mode: off}", "approvals.mode", "off"),
        ("approvals: {mode: false}", "approvals.mode", "off"),
        ("Approvals: {Mode: ' MANUAL '}", "approvals.mode", "manual"),
        ("agent: {maxTurns: '12'}", "agent.max_turns", 12),
        ("terminal: {network: No}", "terminal.network", False),
        ("terminal: {writable: '[\"/a, b\", /c]'}", "terminal.writable", ("/a, b", "/c")),
        ("terminal: {writable: '/a, /b'}", "terminal.writable", ("/a", "/b")),
        ("command_allowlist: '[gh]it status'", "command_allowlist", ("[gh]it status",)),
        ("terminal:\nagent: ''\nmemory: {}", "terminal.network", "ask"),
        ("checkpoints: off", "checkpoints.enabled", False),
        ("spend_limit: {job: null}", "spend_limit.job", None),
        ("timezone: europe/paris", "timezone", "Europe/Paris"),
        ("model:\n\u00a0\u00a0default: pasted", "model.default", "pasted"),
        ("model:\n  default: “curled”", "model.default", "curled"),
    ],
)
def test_settings_as_people_write_them(load, text, key, value):
    config = load(text, KEY="k: #1")
    found = config.settings
    for part in key.split("."):
        found = getattr(found, part)
    assert (found, config.warnings) == (value, ())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_files_saved_on_windows(load, encoding):
    config = load("model:\r\n  default: café\r\n".encode(encoding), "FIRST=é1\r\nLAST=2\r\n".encode(encoding))
    assert (config.settings.model.default, config.env) == ("café", {"FIRST": "é1", "LAST": "2"})


def test_every_bad_value_is_reported_with_its_line(place, load):
    with pytest.raises(BadInput) as raised:
        load("agent:\n  max_turns: 0\napprovals:\n  mode: manaul\ntimezone: Europe/Pariss\nspend_limit:\n  day: 1,500")
    turns, approvals, zone, day = str(raised.value).splitlines()
    assert turns == f"{place.config}, line 2: agent.max_turns must be a whole number, at least 1, not '0'."
    assert "line 4" in approvals and "Did you mean 'manual'?" in approvals
    assert "line 5" in zone and "Europe/Paris'" in zone
    assert "line 7" in day


@pytest.mark.parametrize("text", ["- a", "just words", "spend_limit: {day: nan}", "model:\n  default:gpt-x"])
def test_what_cannot_be_meant_is_refused(load, text):
    with pytest.raises(BadInput, match="line"):
        load(text)


def test_an_error_never_shows_what_a_variable_holds(load):
    with pytest.raises(BadInput, match=r"\$\{KEY\}") as raised:
        load("agent:\n  max_turns: ${KEY}", KEY="hunter2")
    assert "hunter2" not in str(raised.value)


def test_unknown_keys_and_unset_variables_warn(load):
    typo, misplaced, unset = load("agent:\n  max_trns: 3\nsandbox: off\nmodel:\n  api_key: ${NOPE}").warnings
    assert "line 2" in typo and "Did you mean 'agent.max_turns'?" in typo
    assert "Did you mean 'terminal.sandbox'?" in misplaced
    assert "line 5" in unset and "${NOPE}" in unset


def test_hermes_keys_are_accepted_quietly(load):
    assert load("_config_version: 22\nsecurity: {tirith_enabled: true}\ncompression: {in_place: true}").warnings == ()


def test_a_retired_key_is_backed_up_and_migrated_unasked(place, load):
    old = "# mine\nfallback_model:\n  provider: openrouter\n  model: spare\nmodel: main\nprovider: zai\nbogus: 1\n"
    config = load(old)
    assert [choice.model for choice in config.settings.fallback_providers] == ["spare"]
    assert (config.settings.model.default, config.settings.model.provider) == ("main", "zai")
    assert "fallback_model is now fallback_providers" in config.warnings[0] and "bogus" in config.warnings[1]
    assert [backup.read_text() for backup in place.root.glob("*.bak")] == [old]
    assert place.config.read_text().startswith("# mine\n")
    assert load().settings == config.settings and len(load().warnings) == 1


def test_dotenv_spellings(load):
    config = load(
        env="export A=1 # note\n  B = 'x # y'\nlower=3\nC=${A}/${REAL}\nD='${A}'\n\nnot a line s3cret\nREAL=no\nE=“q”",
        REAL="yes",
    )
    expected = {"A": "1", "B": "x # y", "LOWER": "3", "C": "1/yes", "D": "${A}", "REAL": "yes", "E": "q"}
    assert expected.items() <= config.env.items()
    assert "A" in config.private and "REAL" not in config.private
    (warning,) = config.warnings
    assert "line 7" in warning and "s3cret" not in warning


def test_an_unclosed_quote_does_not_swallow_the_next_variable_silently(load):
    assert "line 1" in load(env='A="open\nB=2\nC="x"\n').warnings[0]


def test_a_dotenv_that_expands_without_end_is_refused(load):
    with pytest.raises(BadInput, match="past the limit"):
        load(env="A=xxxxxxxx\n" + "A=${A}${A}\n" * 60)
    with pytest.raises(BadInput, match="past the limit"):
        load(env="A=" + "x" * 100_000 + "\nB=" + "${A}" * 100_000)
