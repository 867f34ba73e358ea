"""Odd searches, events and cards. `FAMULUS_FUZZ` makes these try many more."""

from contextlib import suppress
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from famulus.config import load_config
from famulus.core.errors import BadInput
from famulus.features.accounts.account import Account
from famulus.features.calendar import agenda, cards
from famulus.features.calendar.times import Span
from famulus.features.mail import query
from famulus.features.mail.mailbox import Mailbox
from tests.accounts.world import Post, letter
from tests.fuzz import fuzzed, jumble

SEARCH = (
    'from: to: subject: label: is: has: after: before: newer_than: answers: in: - OR AND " “ ( ) { } {3} % * \\ ] & '
    "unread attachment 2031-09-01 0001/1/1 3d 999y priya@example.net Köln NIL ALL"
)
EVENT = (
    "DTSTART:20310901T090000 DTSTART;VALUE=DATE:20310901 DTSTART;TZID=Mars/Base:20310901T090000 DTSTART:x "
    "DTEND:20310831T090000Z DTEND;VALUE=DATE:99991231 DURATION:PT1H DURATION:-P1D RRULE:FREQ=DAILY RRULE:FREQ=SECONDLY "
    "RRULE:FREQ=WEEKLY;COUNT=0 RRULE:FREQ=DAILY;INTERVAL=x EXDATE:20310902T090000 RECURRENCE-ID:20310901T090000 "
    "RDATE;VALUE=PERIOD:20310902T090000/PT1H DESCRIPTION;ENCODING=BASE64;VALUE=BINARY:AA== "
    "SUMMARY:a|b\\nc SUMMARY: LOCATION;X=1:d "
    "ATTENDEE:x ATTENDEE;EMAIL=a,b;PARTSTAT=a,b:/path ORGANIZER:mailto: STATUS:CANCELLED UID:1 END:VEVENT\nBEGIN:VEVENT"
)
CARD = (
    "FN:Ann FN: N:a;b N:a,b;c,d ORG:a;b ORG: EMAIL;TYPE=home,work:a@b TEL;CELL:1 ADR:;;a,b;c ADR: "
    "BDAY:--0101 NICKNAME:a,b "
    "NOTE;ENCODING=b:AA== NOTE;ENCODING=QUOTED-PRINTABLE;CHARSET=x:=FF item1.TEL:2 VERSION:2.1 VERSION:4.0 BEGIN:VCARD"
)


def lines(words):
    return st.lists(st.sampled_from(words.split(" ")), max_size=8).map("\r\n".join)


@pytest.fixture(scope="module")
def inbox(usual_server):
    post = Post(usual_server)
    post.receive(letter("Grüße aus Köln"))
    with post.client() as client:
        box = Mailbox(Account("post", None, None), client)
        box.open("INBOX")
        yield box


@pytest.fixture
def config(setup):
    return load_config(setup.home, environ=setup.env)


@pytest.mark.slow
@fuzzed
@given(jumble(SEARCH, most=8))
def test_a_search_is_refused_or_is_one_that_the_server_understands(inbox, text):
    with suppress(BadInput):
        assert inbox.search(query.parse(text, date(2031, 9, 1)).criteria) in ([], [1])


@fuzzed
@given(lines(EVENT))
def test_an_event_is_one_line_or_counted_as_unreadable(config, fields):
    text = f"BEGIN:VCALENDAR\r\nBEGIN:VEVENT\r\n{fields}\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n"
    week = Span(datetime(2031, 8, 31, tzinfo=UTC), datetime(2031, 9, 7, tzinfo=UTC))
    found = agenda.Agenda([], [], [])
    agenda._expand(Account("diary", None, config), "home", {"tag": text}, {"a"}, week, found)
    for item in found.items:
        item.mentions("a")
        assert len(agenda.line(item, ZoneInfo("Europe/Berlin")).splitlines()) == 1


@fuzzed
@given(lines(CARD))
def test_a_card_is_one_line(fields):
    assert len(cards.line(f"BEGIN:VCARD\r\n{fields}\r\nEND:VCARD\r\n").splitlines()) == 1
