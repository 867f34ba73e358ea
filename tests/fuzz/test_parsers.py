import io
import json
import shlex
from contextlib import suppress
from datetime import time, timedelta
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from famulus.channels.dialects import HTML, MARKDOWN, PLAIN
from famulus.channels.rendering import measure, pieces
from famulus.core.errors import BadInput
from famulus.features.jobs import times
from famulus.features.memory.recall.lines import read_messages
from famulus.features.skills import document
from famulus.journal import transfer
from famulus.safety.shell import classify
from tests.fuzz import fuzzed, jumble, spoil

NOW = 1_790_000_000
TIME_WORDS = """every each in at on once and to daily weekdays monday fri tomorrow today noon midnight morning month of
the last 0 1 9 24 31 60 1st 31st 9am 13pm 25:61 9:30 2h 30m 0m 1.5 minutes weeks * */0 */5 1-5 5-1 L 5#6 2 feb @daily ,
2027-02-30 2027-03-28T02:30 0001-01-01T00:00+14:00 9999-12-31T23:59 Europe/Paris UTC ../x other second from until for
starting except between next this night tonight march 15 4/5 99th 0th year quarter half past hour EST UTC+2 20h 999"""
ZONES = st.sampled_from(["UTC", "Europe/Paris", "Australia/Lord_Howe"])
DAYS = {
    "every day": lambda run: True,
    "weekdays": lambda run: run.weekday() < 5,
    "every other tuesday": lambda run: run.weekday() == 1,
    "on march 15": lambda run: (run.month, run.day) == (3, 15),
    "last day of the month": lambda run: (run + timedelta(1)).day == 1,
    "first monday of every month": lambda run: run.weekday() == 0 and run.day <= 7,
}
SHELL_WORDS = r"""rm -rf ls cat sudo xargs find -exec {} \; ssh sh -c python env git cd curl -X -o -- - ~ / * $x ${x:- }
$( ) ` | && ; > <<E E < <( ' " $' \x \U99999999 {1..9} {a,b} if then fi for do done x= [[ ]] (( )) f() http://["""
YAML_WORDS = """name: description: metadata: hermes: tags: - [ ] { } , &a *a !!binary !!set << ? | > ' " # 2026-13-45 0x
~ '{"hermes":1}'"""
MARKDOWN_WORDS = r"** * _ ` ``` ~~ [ ]( ) ![ < > & | --- # 1. - \ @all http://x.test " + "a" * 70


def runs_of(text, zone):
    schedule = times.parse(text, ZoneInfo(zone), NOW)
    runs = times.upcoming(schedule, times.next_after(schedule, NOW), 3)
    assert [NOW, *runs] == sorted({NOW, *runs})
    return [times.local(at, schedule) for at in runs]


@fuzzed
@given(jumble(TIME_WORDS, glue=" ", most=6), ZONES)
def test_a_schedule_is_refused_or_runs_forwards(text, zone):
    with suppress(BadInput):
        runs_of(text, zone)


@fuzzed
@given(st.sampled_from(list(DAYS)), st.integers(3, 23), st.integers(0, 59), ZONES, st.data())
def test_a_sound_schedule_runs_when_it_says_in_any_order_and_case(days, hour, minute, zone, data):
    clock = data.draw(st.sampled_from(["at %H:%M", "%H:%M", "at %I:%M %p", "%I.%M%p"]))
    parts = data.draw(st.permutations([days, time(hour, minute).strftime(clock)]))
    runs = runs_of(data.draw(st.sampled_from([str.lower, str.upper, str.title]))(" ".join(parts)), zone)
    assert runs and all(DAYS[days](run) and run.time() == time(hour, minute) for run in runs)


@fuzzed
@given(jumble(SHELL_WORDS, glue=" "))
def test_nothing_after_a_destructive_command_makes_it_look_milder(rest):
    assert classify(f"git push --force\n{rest}").kind in ("destructive", "forbidden")


@fuzzed
@given(jumble(SHELL_WORDS, glue=" "))
def test_any_text_in_quotes_is_only_text(text):
    classify(text)  # must not crash, whatever it makes of it
    printable = "".join(filter(str.isprintable, text))
    assert classify(f"echo {shlex.quote('say ' + printable)}").kind == "read"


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
async def test_a_sound_import_is_taken_and_a_spoilt_one_is_refused_or_exports_again(engine, data):
    line = {"session": "bread", "id": data.draw(st.uuids()).hex, "role": "user", "content": "Rye", "timestamp": NOW}
    encoding = data.draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))

    async def imported():
        (message,) = read_messages(io.BytesIO(json.dumps(line).encode(encoding)), "history.jsonl")
        await transfer.import_messages(engine.journal.db, [message])
        return message.session.id

    assert await transfer.export_messages(engine.journal.db, await imported())
    line["id"] += "-spoilt"
    spoil(data, line)
    try:
        session = await imported()
    except BadInput:
        return
    assert await transfer.export_messages(engine.journal.db, session)
