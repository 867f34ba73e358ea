import re
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec
import pytest

from famulus.core.errors import BadInput
from famulus.core.jobs import Schedule
from famulus.features.jobs import times, tools

PARIS = ZoneInfo("Europe/Paris")
TUESDAY = "2031-03-04T07:10"


def coming(text, now=TUESDAY, count=3):
    at = datetime.fromisoformat(now).replace(tzinfo=PARIS).timestamp()
    schedule = times.parse(text, PARIS, at)
    found = times.upcoming(schedule, times.next_after(schedule, at), count)
    return ", ".join(f"{datetime.fromtimestamp(at, PARIS):%m-%d %H:%M}" for at in found)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("30m", "03-04 07:40"),
        ("30 minutes", "03-04 07:40"),
        ("30 min from now", "03-04 07:40"),
        ("in 1h30m", "03-04 08:40"),
        ("in an hour", "03-04 08:10"),
        ("2 days and 3 hours", "03-06 10:10"),
        ("1 week", "03-11 07:10"),
        ("every 2h", "03-04 09:10, 03-04 11:10, 03-04 13:10"),
        ("Every 30 Minutes", "03-04 07:40, 03-04 08:10, 03-04 08:40"),
        ("hourly", "03-04 08:10, 03-04 09:10, 03-04 10:10"),
        ("45 7 * * 0,2,4", "03-04 07:45, 03-06 07:45, 03-09 07:45"),
        ("0 9 * * 7", "03-09 09:00, 03-16 09:00, 03-23 09:00"),
        ("0 9 * * 1", "03-10 09:00, 03-17 09:00, 03-24 09:00"),
        ("0 9 * jan-mar mon-wed/2", "03-05 09:00, 03-10 09:00, 03-12 09:00"),
        ("0 0 9 * * ?", "03-04 09:00, 03-05 09:00, 03-06 09:00"),
        ("@daily", "03-05 00:00, 03-06 00:00, 03-07 00:00"),
        ("CRON_TZ=UTC 0 9 * * *", "03-04 10:00, 03-05 10:00, 03-06 10:00"),
        ("2031-09-01T09:00", "09-01 09:00"),
        ("2031-09-01 9:00", "09-01 09:00"),
        ("2031-09-01T09:00:00Z", "09-01 11:00"),
        ("2031-09-01T09:00+07:00", "09-01 04:00"),
        ("weekdays at 9", "03-04 09:00, 03-05 09:00, 03-06 09:00"),
        ("weekends at noon", "03-08 12:00, 03-09 12:00, 03-15 12:00"),
        ("every day at 7am and 7pm", "03-04 19:00, 03-05 07:00, 03-05 19:00"),
        ("daily at 9, 12 and 17", "03-04 09:00, 03-04 12:00, 03-04 17:00"),
        ("at 12am every day", "03-05 00:00, 03-06 00:00, 03-07 00:00"),
        ("every evening at 8", "03-04 20:00, 03-05 20:00, 03-06 20:00"),
        ("every mon and thurs at 7:30 p.m.", "03-06 19:30, 03-10 19:30, 03-13 19:30"),
        ("on Mondays at 9", "03-10 09:00, 03-17 09:00, 03-24 09:00"),
        ("fri-sun 18:00", "03-07 18:00, 03-08 18:00, 03-09 18:00"),
        ("monthly on the 15th at 8", "03-15 08:00, 04-15 08:00, 05-15 08:00"),
        ("last day of the month at 5pm", "03-31 17:00, 04-30 17:00, 05-31 17:00"),
        ("daily at 18:15 Asia/Bangkok", "03-04 12:15, 03-05 12:15, 03-06 12:15"),
        ("18:15", "03-04 18:15"),
        ("tonight at 8", "03-04 20:00"),
        ("tomorrow morning at 9", "03-05 09:00"),
        ("tuesday at 9", "03-04 09:00"),
        ("next tuesday at 9", "03-11 09:00"),
        ("2h", "03-04 09:10"),
        ("24h", "03-05 07:10"),
        ("in 20h", "03-05 03:10"),
        ("1h30", "03-04 08:40"),
        ("1,5 hours", "03-04 08:40"),
        ("in half an hour", "03-04 07:40"),
        ("in an hour and a half", "03-04 08:40"),
        ("in two and a half hours", "03-04 09:40"),
        ("in a quarter of an hour", "03-04 07:25"),
        ("in twenty-five minutes", "03-04 07:35"),
        ("in a couple of days", "03-06 07:10"),
        ("in 4 weeks", "04-01 07:10"),
        ("in 2 months", "05-04 07:10"),
        ("PT45M", "03-04 07:55"),
        ("+10m", "03-04 07:20"),
        ("20h30", "03-04 20:30"),
        ("at 20h", "03-04 20:00"),
        ("tomorrow 20h", "03-05 20:00"),
        ("tomorrow 9", "03-05 09:00"),
        ("tomorrow at 03:00", "03-05 03:00"),
        ("tomorrow at 3\u202fPM", "03-05 15:00"),
        ("tomorrow at 3 in the afternoon", "03-05 15:00"),
        ("tomorrow at 12", "03-05 12:00"),
        ("tomorrow at 12 noon", "03-05 12:00"),
        ("tomorrow at 24:00", "03-06 00:00"),
        ("tomorrow at 0930", "03-05 09:30"),
        ("tomorrow at seven thirty", "03-05 07:30"),
        ("tomorrow at half past seven", "03-05 07:30"),
        ("tomorrow at quarter to 12pm", "03-05 11:45"),
        ("tomorrow at ten to eight", "03-05 07:50"),
        ("9.30 tomorrow", "03-05 09:30"),
        ("at 3", "03-04 15:00"),
        ("today at 3", "03-04 15:00"),
        ("midnight", "03-05 00:00"),
        ("tonight at midnight", "03-05 00:00"),
        ("tonight at 12", "03-05 00:00"),
        ("tonight at 1", "03-05 01:00"),
        ("tomorrow night at midnight", "03-06 00:00"),
        ("friday night at 1am", "03-08 01:00"),
        ("this evening", "03-04 18:00"),
        ("tomorrow", "03-05 09:00"),
        ("the day after tomorrow at 8pm", "03-06 20:00"),
        ("in 3 days at 9", "03-07 09:00"),
        ("a week from tomorrow at noon", "03-12 12:00"),
        ("this friday at 5pm", "03-07 17:00"),
        ("friday next week at 5pm", "03-14 17:00"),
        ("next monday at 9", "03-10 09:00"),
        ("March 15 at 9am", "03-15 09:00"),
        ("at 9am on the 15th of March", "03-15 09:00"),
        ("9am, 15 March", "03-15 09:00"),
        ("Sat, Mar. 15th, 2031, 9:30 PM", "03-15 21:30"),
        ("on the twenty-second at 10", "03-22 10:00"),
        ("on the 2nd", "04-02 09:00"),
        ("15/3 at 9", "03-15 09:00"),
        ("3/15/2031 9am", "03-15 09:00"),
        ("5.4.2031 18:00", "04-05 18:00"),
        ("2031-09-01 at 6pm", "09-01 18:00"),
        ("2031-09-01", "09-01 09:00"),
        ("end of the month", "03-31 09:00"),
        ("the 1st of next month at 8", "04-01 08:00"),
        ("9am EST", "03-04 15:00"),
        ("July 1 at 9am EST", "07-01 15:00"),
        ("9am Pacific time on wednesday", "03-05 18:00"),
        ("tomorrow at 9 New York time", "03-05 15:00"),
        ("tomorrow at 9 in Tokyo", "03-05 01:00"),
        ("tomorrow at 9 UTC+2", "03-05 08:00"),
        ("tomorrow at 9 (GMT-5)", "03-05 15:00"),
        ("tomorrow at 9 UTC+05:30", "03-05 04:30"),
        ("tomorrow at 9 CET", "03-05 09:00"),
        ("2031-09-01T09:00[Asia/Tokyo]", "09-01 02:00"),
        ("weekdays at 9 [Asia/Tokyo]", "03-05 01:00, 03-06 01:00, 03-07 01:00"),
        ("every other Tuesday", "03-04 09:00, 03-18 09:00, 04-01 09:00"),
        ("every other monday at 7pm", "03-10 19:00, 03-24 19:00, 04-07 19:00"),
        ("every other friday starting March 14", "03-14 09:00, 03-28 09:00, 04-11 09:00"),
        ("fortnightly on mon and thu at 8", "03-06 08:00, 03-17 08:00, 03-20 08:00"),
        ("every 2 weeks starting 25 February 2031", "03-11 09:00, 03-25 09:00, 04-08 09:00"),
        ("every other day at 9", "03-04 09:00, 03-06 09:00, 03-08 09:00"),
        ("every 3 days at 7", "03-05 07:00, 03-08 07:00, 03-11 07:00"),
        ("every 2 months", "03-04 09:00, 05-04 09:00, 07-04 09:00"),
        ("every 3 months on the 1st", "04-01 09:00, 07-01 09:00, 10-01 09:00"),
        ("last day of every quarter", "03-31 09:00, 06-30 09:00, 09-30 09:00"),
        ("last day of the month", "03-31 09:00, 04-30 09:00, 05-31 09:00"),
        ("every month on the 31st", "03-31 09:00, 04-30 09:00, 05-31 09:00"),
        ("monthly at 9", "04-01 09:00, 05-01 09:00, 06-01 09:00"),
        ("monthly on 15 at 8", "03-15 08:00, 04-15 08:00, 05-15 08:00"),
        ("on the 1st and 15th of each month", "03-15 09:00, 04-01 09:00, 04-15 09:00"),
        ("first Monday of the month at 10", "04-07 10:00, 05-05 10:00, 06-02 10:00"),
        ("the second tuesday of every month", "03-11 09:00, 04-08 09:00, 05-13 09:00"),
        ("every last friday at 4pm", "03-28 16:00, 04-25 16:00, 05-30 16:00"),
        ("last business day of the month", "03-31 09:00, 04-30 09:00, 05-30 09:00"),
        ("first working day of every month", "04-01 09:00, 05-01 09:00, 06-02 09:00"),
        ("every year on March 15", "03-15 09:00, 03-15 09:00, 03-15 09:00"),
        ("every 29 February", "02-29 09:00, 02-28 09:00, 02-28 09:00"),
        ("every monday in June", "06-02 09:00, 06-09 09:00, 06-16 09:00"),
        ("every day except wednesday at 9", "03-04 09:00, 03-06 09:00, 03-07 09:00"),
        ("from monday to wednesday at 8", "03-04 08:00, 03-05 08:00, 03-10 08:00"),
        ("monday until wednesday at 8", "03-04 08:00, 03-05 08:00, 03-10 08:00"),
        ("mon/wed/fri 9am", "03-05 09:00, 03-07 09:00, 03-10 09:00"),
        ("monday mornings", "03-10 09:00, 03-17 09:00, 03-24 09:00"),
        ("daily at 9 and 17:30", "03-04 09:00, 03-04 17:30, 03-05 09:00"),
        ("twice a day at 8am and 8pm", "03-04 08:00, 03-04 20:00, 03-05 08:00"),
        ("daily at 8 in the morning and 6 in the evening", "03-04 08:00, 03-04 18:00, 03-05 08:00"),
        ("every morning and evening", "03-04 09:00, 03-04 18:00, 03-05 09:00"),
        ("mondays at 9 and fridays at 5pm", "03-07 17:00, 03-10 09:00, 03-14 17:00"),
        ("every night at 2", "03-05 02:00, 03-06 02:00, 03-07 02:00"),
        ("every day at midnight", "03-05 00:00, 03-06 00:00, 03-07 00:00"),
        ("every friday night at midnight", "03-08 00:00, 03-15 00:00, 03-22 00:00"),
        ("every month starting April 15 at 8", "04-15 08:00, 05-15 08:00, 06-15 08:00"),
        ("quarterly starting May 15", "05-15 09:00, 08-15 09:00, 11-15 09:00"),
        ("every 6 months at 7", "09-04 07:00, 03-04 07:00, 09-04 07:00"),
        ("every two weeks at 7", "03-18 07:00, 04-01 07:00, 04-15 07:00"),
        ("every 2 hours from 8am", "03-04 08:00, 03-04 10:00, 03-04 12:00"),
        ("every 6 hours from 9 until 5", "03-04 09:00, 03-04 15:00, 03-05 09:00"),
        ("in 1 hr 30", "03-04 08:40"),
        ("same time tomorrow", "03-05 07:10"),
        ("9am Helsinki", "03-04 08:00"),
        ("9am America/New York", "03-04 15:00"),
        ("every half hour", "03-04 07:40, 03-04 08:10, 03-04 08:40"),
        ("every hour on the hour", "03-04 08:00, 03-04 09:00, 03-04 10:00"),
        ("hourly at :15", "03-04 07:15, 03-04 08:15, 03-04 09:15"),
        ("every 4 hours from 9 to 5 on weekdays", "03-04 09:00, 03-04 13:00, 03-04 17:00"),
        ("every 90 minutes between 2 and 4pm", "03-04 14:00, 03-04 15:30, 03-05 14:00"),
        ("every 8h starting at 10pm", "03-04 22:00, 03-05 06:00, 03-05 14:00"),
        ("every hour until 9:30am", "03-04 08:10, 03-04 09:10"),
        ("every 10m for 20 minutes", "03-04 07:20, 03-04 07:30"),
        ("daily at 8 for 2 days", "03-04 08:00, 03-05 08:00"),
        ("daily at 8 until tomorrow", "03-04 08:00, 03-05 08:00"),
        ("every monday until March 17", "03-10 09:00, 03-17 09:00"),
        ("daily at 8 from friday", "03-07 08:00, 03-08 08:00, 03-09 08:00"),
        ("daily at 8 from March 10 to March 11", "03-10 08:00, 03-11 08:00"),
        ("daily at 8 from 2031-03-10 until 2031-03-11", "03-10 08:00, 03-11 08:00"),
        ("`0 9 * * 1`", "03-10 09:00, 03-17 09:00, 03-24 09:00"),
    ],
)
def test_schedules(text, expected):
    assert coming(text) == expected


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "not a schedule"),
        ("30", "not a schedule"),
        ("soon", "not a schedule"),
        ("twice a day", "as in 'every day at 9am and 6pm'"),
        ("2x daily at 9", "needs each of its times"),
        ("3 times a week on monday and thursday", "needs each of its times"),
        ("0 times an hour", "needs each of its times"),
        ("semimonthly", "on the 1st and 15th"),
        ("the 1st and 15th of April", "not a schedule"),
        ("every 0m", "at least a minute"),
        ("weekdays at 9 except holidays", "not a schedule"),
        ("2031-02-30T09:00", "not a schedule"),
        ("February 30 at 9", "not a day"),
        ("every year on April 31", "never comes round"),
        ("daily at 8 until 1 March 2031", "never comes round"),
        ("every other weekday at 9", "not a schedule"),
        ("every 7h on weekdays", "evenly"),
        ("next week", "not a schedule"),
        ("on the weekend", "not a schedule"),
        ("tomorrow at 9 christmas", "not a schedule"),
        ("daily at 9 and 8", "8am.*8pm"),
        ("every 1M", "minutes.*months"),
        ("this weekend", "not a schedule"),
        ("tomorrow at 9 and 17", "a job for each"),
        ("tomorrow morning at 9pm", "not in the morning"),
        ("tomorrow at 9 XYZ", "not a schedule"),
        ("tomorrow at 9 UTC-3:30", "Name the place"),
        ("monday at 9 tomorrow", "not a schedule"),
        ("every 10s", "from a minute"),
        ("* * * * * *", "once a minute"),
        ("61 * * * *", "Bad minute"),
        ("0 9 * *", "Wrong number"),
        ("0 9 30 2 *", "Bad day"),
        ("daily at 25", "not a time of day"),
        ("daily at 9 Europe/Pariss", "Europe/Paris"),
        ("9" * 150 + "d", "hundred years"),
        ("1m" * 500, "200 characters"),
    ],
)
def test_what_cannot_be_read_is_refused_and_never_guessed(text, says):
    with pytest.raises(BadInput, match=says):
        coming(text)


@pytest.mark.parametrize(
    ("text", "now", "unclear", "readings"),
    [
        ("tomorrow at midnight", TUESDAY, "midnight", ["00:00", "24:00"]),
        ("every friday at midnight", TUESDAY, "midnight", ["00:00", "24:00"]),
        ("20h", TUESDAY, "20h", ["in 20 hours", "at 20:00"]),
        ("tomorrow at 3", TUESDAY, "3", ["3am", "3pm"]),
        ("weekdays at 5:30", TUESDAY, "5:30", ["5:30am", "5:30pm"]),
        ("daily at 3 and 5pm", TUESDAY, "3", ["3am", "3pm"]),
        ("at 8", "2031-03-04T15:00", "8", ["8am", "8pm"]),
        ("at 3", "2031-03-04T16:00", "3", ["3am", "3pm"]),
        ("tomorrow at half 8", TUESDAY, "half 8", ["8:30", "7:30"]),
        ("tomorrow at 9", "2031-03-04T00:30", "tomorrow", ["Tuesday 4 March 2031", "Wednesday 5 March 2031"]),
        ("next friday at 5pm", TUESDAY, "next friday", ["Friday 7 March 2031", "Friday 14 March 2031"]),
        ("tomorrow at 9 PT", TUESDAY, "tomorrow", ["Tuesday 4 March 2031", "Wednesday 5 March 2031"]),
        ("4/5 at 9", TUESDAY, "4/5", ["Saturday 5 April 2031", "Sunday 4 May 2031"]),
        ("friday march 15", TUESDAY, "friday march 15", ["Friday 14 March 2031", "Saturday 15 March 2031"]),
        ("9am CST", TUESDAY, "CST", ["America/Chicago", "Asia/Shanghai"]),
        ("biweekly at 9", TUESDAY, "biweekly", ["every 2 weeks", "every monday and thursday"]),
        (
            "every second tuesday",
            TUESDAY,
            "every second tuesday",
            ["every 2 weeks on tuesday", "the 2nd tuesday of every month"],
        ),
    ],
)
def test_two_readings_are_both_offered_in_words_that_are_accepted(text, now, unclear, readings):
    with pytest.raises(BadInput, match=f"can mean.*'{readings[0]}'.*'{readings[1]}'"):
        coming(text, now)
    assert len({coming(text.replace(unclear, reading), now) for reading in readings}) == 2


@pytest.mark.parametrize(
    ("text", "now", "expected"),
    [
        ("tonight at 8", "2031-03-04T21:00", ""),
        ("this tuesday at 9", "2031-03-04T21:00", ""),
        ("tuesday at 9", "2031-03-04T21:00", "03-11 09:00"),
        ("today at 8", "2031-03-04T15:00", "03-04 20:00"),
        ("at 8", "2031-03-04T21:00", "03-05 08:00"),
        ("tonight at 2", "2031-03-04T01:00", "03-04 02:00"),
        ("in 1 month", "2031-01-31T10:00", "02-28 10:00"),
        ("every month on the 30th", "2031-01-01T10:00", "01-30 09:00, 02-28 09:00, 03-30 09:00"),
        ("every month on the 29th", "2032-01-01T10:00", "01-29 09:00, 02-29 09:00, 03-29 09:00"),
        ("every other tuesday", "2032-12-20T10:00", "12-21 09:00, 01-04 09:00, 01-18 09:00"),
        ("in 2 days", "2031-03-29T10:00", "03-31 10:00"),
        ("in 48 hours", "2031-03-29T10:00", "03-31 11:00"),
        ("0 8 * * *", "2031-03-29T00:00", "03-29 08:00, 03-30 08:00, 03-31 08:00"),
        ("daily at 8", "2031-10-25T00:00", "10-25 08:00, 10-26 08:00, 10-27 08:00"),
        ("30 2 * * *", "2031-03-29T00:00", "03-29 02:30, 03-30 03:00, 03-31 02:30"),
        ("30 2 * * *", "2031-10-25T00:00", "10-25 02:30, 10-26 02:30, 10-27 02:30"),
    ],
)
def test_the_hour_the_date_and_clock_changes(text, now, expected):
    assert coming(text, now) == expected


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("on the 1st and 15th at 9am", "0 9 1,15 * *"),
        ("on the 1 and 15 of every month", "0 9 1,15 * *"),
        ("twice a month on the 1st and 15th", "0 9 1,15 * *"),
        ("on the 15th and last day at 5pm", "every month on the 15th and 31st at 17"),
        ("first and third tuesday at 7pm", "1st and 3rd tuesday of every month at 19"),
        ("twice a year on January 1 and July 1", "0 9 1 1,7 *"),
        ("3 times a day at 8am, 1pm and 6pm", "0 8,13,18 * * *"),
        ("4 times an hour", "every 15m"),
        ("mon wed fri at 7am", "0 7 * * 1,3,5"),
        ("MWF at 7am", "0 7 * * 1,3,5"),
        ("M-F 9am", "weekdays at 9"),
        ("during the week at 9", "weekdays at 9"),
        ("both sat + sun at 10", "weekends at 10"),
        ("every single day apart from sunday", "0 9 * * 1-6"),
        ("7 days a week at 6am", "0 6 * * *"),
        ("run at the top of the hour", "0 * * * *"),
        ("half-hourly", "every 30m"),
        ("4 hourly", "every 4h"),
        ("semi-annually", "every 6 months"),
        ("every month end", "last day of the month"),
        ("remind me tomorrow at 9ish", "tomorrow am"),
        ("in an hour or so", "1h"),
        ("in a week's time", "7d"),
    ],
)
def test_other_words_for_the_same_times(text, same):
    assert coming(text) == coming(same) != ""


def test_an_abbreviation_that_the_persons_own_zone_uses_is_that_zone():
    for text, zone in (("9am IST", "Asia/Kolkata"), ("9am CST", "America/Chicago"), ("9am MST", "America/Phoenix")):
        assert times.parse(text, ZoneInfo(zone), 1_930_000_000).zone == zone


def test_every_example_that_is_given_is_accepted():
    page = (Path(__file__).parents[2] / "docs/cron.md").read_text()
    table = page.partition("| Kind | Examples |")[2].partition("\n\n")[0]
    examples = [*re.findall(r"`(.+?)`", table), *re.findall(r'cron create "(.+?)"', page)]
    with pytest.raises(BadInput) as refusal:
        coming("soon")
    examples += re.findall(r"'(.+?)'", str(refusal.value))[1:]
    examples += tools.cronjob.spec.parameters["properties"]["schedule"]["description"].split(", ")[:-1]
    assert len(examples) > 30
    for now in (f"2031-03-0{day}T{hour}:00" for day in range(3, 10) for hour in ("06", "23")):
        assert [example for example in examples if not coming(example, now)] == []


def test_a_stored_schedule_keeps_its_meaning_even_in_another_zone():
    stored = b'{"text": "monthly on the 31st at 3", "zone": "Europe/Paris", "cron": "0 3 31 * *"}'
    now = datetime(2031, 4, 1, tzinfo=PARIS).timestamp()
    schedule = msgspec.json.decode(stored, type=Schedule)
    for each in (schedule, times.in_zone(schedule, ZoneInfo("Asia/Tokyo"), now)):
        assert times.spoken(times.next_after(each, now), each) == "Sat 2031-05-31 03:00"


def test_another_zone_keeps_which_weeks_count():
    now = datetime(2031, 3, 4, tzinfo=PARIS).timestamp()
    moved = times.in_zone(times.parse("every other monday at 00:30", PARIS, now), ZoneInfo("America/Lima"), now)
    assert times.spoken(times.next_after(moved, now + 8 * 86400), moved) == "Mon 2031-03-24 00:30"
