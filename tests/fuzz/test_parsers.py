import io
import json
from contextlib import suppress
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from famulus.channels.dialects import HTML, MARKDOWN, PLAIN
from famulus.channels.rendering import measure, pieces
from famulus.core.errors import BadInput
from famulus.core.risk import KINDS
from famulus.features.jobs import times
from famulus.features.memory.recall.lines import read_messages
from famulus.features.skills import document
from famulus.journal import transfer
from famulus.safety.shell import classify
from tests.fuzz import fuzzed, jumble, spoil

NOW = 1_790_000_000
TIME_WORDS = """every each in at on once and to daily weekdays monday fri tomorrow today noon midnight morning month of
the last 0 1 9 24 31 60 1st 31st 9am 13pm 25:61 9:30 2h 30m 0m 1.5 minutes weeks * */0 */5 1-5 5-1 L 5#6 2 feb @daily ,
2027-02-30 2027-03-28T02:30 0001-01-01T00:00+14:00 9999-12-31T23:59 Europe/Paris UTC ../x"""
SHELL_WORDS = r"""rm -rf ls cat sudo xargs find -exec {} \; ssh sh -c python env git cd curl -X -o -- - ~ / * $x ${x:- }
$( ) ` | && ; > <<E E < <( ' " $' \x \U99999999 {1..9} {a,b} if then fi for do done x= [[ ]] (( )) f() http://["""
YAML_WORDS = """name: description: metadata: hermes: tags: - [ ] { } , &a *a !!binary !!set << ? | > ' " # 2026-13-45 0x
~ '{"hermes":1}'"""
MARKDOWN_WORDS = r"** * _ ` ``` ~~ [ ]( ) ![ < > & | --- # 1. - \ @all http://x.test " + "a" * 70


@fuzzed
@given(jumble(TIME_WORDS, glue=" ", most=6), st.sampled_from(["UTC", "Europe/Paris", "Australia/Lord_Howe"]))
def test_a_schedule_is_refused_or_runs_forwards(text, zone):
    with suppress(BadInput):
        schedule = times.parse(text, ZoneInfo(zone), NOW)
        runs = times.upcoming(schedule, times.next_after(schedule, NOW), 3)
        assert [NOW, *runs] == sorted({NOW, *runs})
        assert all(times.spoken(at, schedule) for at in runs)


@fuzzed
@given(jumble(SHELL_WORDS, glue=" "))
def test_nothing_after_a_destructive_command_makes_it_look_milder(rest):
    assert classify(rest).kind in KINDS
    assert classify(f"git push --force\n{rest}").kind in ("destructive", "forbidden")


@fuzzed
@given(jumble(YAML_WORDS, most=16))
def test_any_frontmatter_leaves_a_usable_skill(head):
    skill = document.parse(f"---\n{head}\n---\nKnead the dough.")
    assert "Knead the dough." in skill.body and skill.description
    assert "/" not in skill.name and all(isinstance(tag, str) for tag in skill.words("tags"))


@fuzzed
@given(jumble(MARKDOWN_WORDS, most=40), st.sampled_from([HTML, MARKDOWN, PLAIN]), st.integers(60, 200))
def test_any_message_splits_within_the_limit(markdown, dialect, limit):
    for unit in ("utf16", "bytes", "characters"):
        assert all(0 < measure(piece.text, unit) <= limit for piece in pieces(markdown, dialect, limit, unit))


@fuzzed
@given(st.data())
async def test_an_import_is_refused_or_exports_again(engine, data):
    line = {"session": "bread", "id": data.draw(st.uuids()).hex, "role": "user", "content": "Rye", "timestamp": NOW}
    spoil(data, line)
    file = io.BytesIO(json.dumps(line).encode(data.draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))))
    with suppress(BadInput):
        (message,) = read_messages(file, "history.jsonl")
        await transfer.import_messages(engine.journal.db, [message])
        assert await transfer.export_messages(engine.journal.db, message.session.id)
