"""The `calendar` and `contacts` tools against real Radicale. Berlin's clocks go forward on 30 March 2031."""

import re
from functools import partial

import pytest

from famulus.features.accounts import dav

pytestmark = pytest.mark.slow

STANDUP = (
    "SUMMARY:Standup / DTSTART;TZID=America/New_York:20310303T090000 / DTEND;TZID=America/New_York:20310303T093000"
    " / RRULE:FREQ=WEEKLY;BYDAY=MO;UNTIL=20310407T130000Z / EXDATE;TZID=America/New_York:20310317T090000"
    " / X-COLOUR:green / BEGIN:VALARM / ACTION:DISPLAY / DESCRIPTION:Soon / TRIGGER:-PT5M / END:VALARM",
    "SUMMARY:Standup / RECURRENCE-ID;TZID=America/New_York:20310324T090000"
    " / DTSTART;TZID=America/New_York:20310325T110000 / DTEND;TZID=America/New_York:20310325T113000",
)
USUAL = [
    "Mon 2031-03-03 15:00-15:30 Standup",
    "Mon 2031-03-10 14:00-14:30 Standup",
    "Tue 2031-03-25 16:00-16:30 Standup",
    "Mon 2031-03-31 15:00-15:30 Standup",
    "Mon 2031-04-07 15:00-15:30 Standup",
]


@pytest.fixture
def calendar(diary, call):
    return partial(call, "calendar")


async def listed(calendar, start="2031-03-01", end="2031-04-30"):
    """Each event's id, by its time and title."""
    lines = (await calendar("list", start=start, end=end)).splitlines()[1:]
    return {line.split(" | ")[0]: line.rpartition("id ")[2] for line in lines if line != "None."}


async def test_whole_days_and_floating_times_are_on_their_own_days(diary, calendar):
    diary.put("trip", "SUMMARY:Trip / DTSTART;VALUE=DATE:20310329 / DTEND;VALUE=DATE:20310331")
    diary.put("pill", "SUMMARY:Pill / DTSTART:20310329T233000 / DURATION:PT10M / RRULE:FREQ=DAILY;COUNT=2")
    diary.put("call", "SUMMARY:Call / DTSTART:20310330T220000Z / DTEND:20310330T230000Z")
    diary.put("off", "SUMMARY:Off / STATUS:CANCELLED / DTSTART:20310330T100000Z")
    found = await listed(calendar, "2031-03-30", "")
    assert list(found) == [
        "Sat 2031-03-29 to Sun 2031-03-30 all day Trip",
        "Sun 2031-03-30 23:30-23:40 Pill",
    ]
    assert list(await listed(calendar, "2031-03-31", "")) == ["Mon 2031-03-31 00:00-01:00 Call"]
    trip, pill = found.values()
    assert "Fri 2031-04-04 to Sat 2031-04-05 all day" in await calendar("update", id=trip, start="2031-04-04")
    await calendar("update", id=pill, start="2031-03-30T22:00")
    assert "DTSTART:20310330T220000\r" in diary.get("pill")


async def test_one_of_a_series_is_moved_and_cancelled_and_all_is_undone(diary, calendar):
    diary.put("standup", *STANDUP)
    found = await listed(calendar)
    assert list(found) == USUAL
    await calendar("update", id=found[USUAL[1]], start="2031-03-11T10:00")
    await calendar("update", id=found[USUAL[1]], location="Room 2")
    assert diary.get("standup").count("BEGIN:VALARM") == 2 and "X-COLOUR:green" in diary.get("standup")
    await calendar("delete", id=found[USUAL[2]])
    await calendar("delete", id=found[USUAL[3]])
    assert list(await listed(calendar)) == [USUAL[0], "Tue 2031-03-11 10:00-10:30 Standup", USUAL[4]]
    assert "no longer" in await calendar("delete", id=found[USUAL[3]], fails=True)
    await calendar("delete", id=found[USUAL[0]], series=True)
    assert not await listed(calendar)
    for _ in range(5):
        await calendar("undo")
    assert await listed(calendar) == found


async def test_a_series_moves_with_its_exceptions_in_its_own_zone(diary, calendar):
    diary.put("standup", *STANDUP)
    second = (await listed(calendar))[USUAL[1]]
    await calendar("update", id=second, series=True, start="2031-03-12T15:00", title="Sync")
    assert list(await listed(calendar)) == [
        "Wed 2031-03-05 16:00-16:30 Sync",
        "Wed 2031-03-12 15:00-15:30 Sync",
        "Tue 2031-03-25 16:00-16:30 Sync",
        "Wed 2031-04-02 16:00-16:30 Sync",
        "Wed 2031-04-09 16:00-16:30 Sync",
    ]


async def test_a_new_series_keeps_its_hour_when_the_clocks_change(diary, calendar):
    title = "Yoga; a, b\r\nATTENDEE:mailto:eve@example.net"
    await calendar("create", title=title, start="2031-03-24T18:00", repeat="FREQ=WEEKLY;UNTIL=20310331")
    assert [line[:26] for line in await listed(calendar)] == [
        "Mon 2031-03-24 18:00-19:00",
        "Mon 2031-03-31 18:00-19:00",
    ]
    stored = diary.http.get("home/").text
    assert "TZID:Europe/Berlin" in stored and not re.search("^ATTENDEE", stored, re.M)
    await calendar("undo")
    await calendar("create", title="Late", start="2031-10-26T02:30+01:00")
    assert "DTSTART:20311026T013000Z" in diary.http.get("home/").text
    for wrong, complaint in [
        ({"start": "2031-03-30T02:30"}, "clocks go forward"),
        ({"start": "tomorrow"}, "not a date"),
        ({"start": "2031-03-03T10:00", "end": "2031-03-03T09:00"}, "after the start"),
        ({"start": "2031-03-03", "repeat": "fortnightly"}, "Write the repeat"),
        ({"start": "2031-03-03", "attendees": ["Priya"]}, "not one mail address"),
    ]:
        assert complaint in await calendar("create", title="No", fails=True, **wrong)
    diary.http.request("MKCALENDAR", "family/")
    assert "Say which calendar" in await calendar("create", title="No", start="2031-03-03", fails=True)
    await calendar("create", title="Fair", start="2031-03-03", end="2031-03-04", calendar="family")
    assert "DTEND;VALUE=DATE:20310305" in diary.http.get("family/").text


async def test_a_series_of_days_and_one_that_ends_as_the_clocks_go_back(diary, calendar):
    diary.put("bins", "SUMMARY:Bins / DTSTART;VALUE=DATE:20310303 / RRULE:FREQ=WEEKLY;COUNT=3")
    first, second, third = (await listed(calendar)).values()
    await calendar("delete", id=second)
    await calendar("update", id=third, start="2031-03-21")
    await calendar("update", id=first, start="2031-03-04", series=True)
    assert list(await listed(calendar)) == ["Tue 2031-03-04 all day Bins", "Fri 2031-03-21 all day Bins"]
    assert "EXDATE;VALUE=DATE:20310311" in diary.get("bins")

    diary.put(
        "run", "SUMMARY:Run / DTSTART;TZID=Europe/Berlin:20311018T090000 / RRULE:FREQ=WEEKLY;UNTIL=20311025T070000Z"
    )
    first, _ = (await listed(calendar, "2031-10-01", "2031-11-30")).values()
    await calendar("update", id=first, start="2031-10-19T09:00", series=True)
    moved = await listed(calendar, "2031-10-01", "2031-11-30")
    assert [line[:20] for line in moved] == ["Sun 2031-10-19 09:00", "Sun 2031-10-26 09:00"]


async def test_free_time(diary, calendar):
    diary.put("a", "SUMMARY:A / DTSTART:20310331T080000Z / DTEND:20310331T100000Z")
    diary.put("b", "SUMMARY:Within A / DTSTART:20310331T083000Z / DTEND:20310331T090000Z")
    diary.put("c", "SUMMARY:Birthday / TRANSP:TRANSPARENT / DTSTART;VALUE=DATE:20310331")
    diary.put("d", "SUMMARY:Away / DTSTART;VALUE=DATE:20310401")
    diary.put("e", "DTSTART:20310331T120000Z / DURATION:PT1H / ATTENDEE;PARTSTAT=DECLINED:mailto:Ann@example.org")
    text = await calendar("free", start="2031-03-31", end="2031-04-01", minutes=60)
    assert text.splitlines()[1:] == ["Mon 2031-03-31 09:00-10:00", "Mon 2031-03-31 12:00-17:00"]


async def test_what_tells_other_people_asks_even_though_the_tool_is_allowed(diary, calendar, allow):
    guests = "ORGANIZER:mailto:ann@example.org / ATTENDEE;PARTSTAT=ACCEPTED:mailto:bo@example.com"
    diary.put("review", f"SUMMARY:Review / DTSTART:20310303T090000Z / DURATION:PT1H / {guests}")
    (id,) = (await listed(calendar)).values()
    for action, more in (
        ("update", {"start": "2031-03-04T10:00"}),
        ("update", {"attendees": ["none"]}),
        ("delete", {}),
    ):
        assert "it writes to bo@example.com." in await calendar(action, id=id, fails=True, **more)
    await allow("recipient", "bo@example.com")
    assert "cy@example.com" in await calendar("update", id=id, attendees=["Cy <cy@example.com>"], fails=True)
    assert "sends no invitations" in await calendar("update", id=id, start="2031-03-04T10:00")
    await calendar("undo")
    assert "SEQUENCE:2" in diary.get("review") and "DTSTART:20310303T090000Z" in diary.get("review")


async def test_a_change_from_elsewhere_is_never_overwritten(diary, calendar, monkeypatch):
    diary.put("lunch", "SUMMARY:Lunch / DTSTART:20310303T110000Z")
    (id,) = (await listed(calendar)).values()
    await calendar("update", id=id, title="Brunch")
    diary.put("lunch", "SUMMARY:Dinner / DTSTART:20310303T110000Z")
    assert "would lose the later change" in await calendar("undo", fails=True)

    async def overtaken(*arguments, replace=dav.Dav.replace):
        diary.put("lunch", "SUMMARY:Supper / DTSTART:20310303T110000Z")
        await replace(*arguments)

    monkeypatch.setattr(dav.Dav, "replace", overtaken)
    assert "Someone else changed it" in await calendar("update", id=id, title="Tea", fails=True)
    assert "Supper" in diary.get("lunch")


async def test_contacts(diary, call):
    card = "BEGIN:VCARD\r\nVERSION:3.0\r\nUID:1\r\nFN:Zoë Müller\r\nN:Müller;Zoë;;;\r\nORG:Acme;Sales\r\n"
    card += "item1.EMAIL;TYPE=WORK:zoe@example.com\r\nTEL:+49 30 123-456\r\nEND:VCARD\r\n"
    diary.http.put("people/1.vcf", content=card.encode()).raise_for_status()
    await call("contacts", "create", name="Bo Lind", emails=["bo@example.com"], phones=["555"])
    for query in ("zoe muller", "acme", "30123456"):
        assert await call("contacts", "search", query=query) == (
            "Zoë Müller | mail: zoe@example.com (work) | phone: +49 30 123-456 | works at: Acme Sales"
        )
    assert "bo@example.com" in await call("contacts", "search", query="lind")
    await call("contacts", "undo")
    assert await call("contacts", "search", query="lind") == "No contact matches."
