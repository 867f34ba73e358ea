from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from famulus.core.errors import BadInput
from famulus.features.jobs import times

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
        ("at 6", "03-05 06:00"),
        ("tonight at 8", "03-04 20:00"),
        ("tomorrow morning at 9", "03-05 09:00"),
        ("tuesday at 9", "03-04 09:00"),
        ("next tuesday at 9", "03-11 09:00"),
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
        ("every 0m", "not a schedule"),
        ("every 2 months", "not a schedule"),
        ("every other day at 9", "not a schedule"),
        ("weekdays at 9 except holidays", "not a schedule"),
        ("2031-02-30T09:00", "not a schedule"),
        ("every 10s", "from a minute"),
        ("* * * * * *", "once a minute"),
        ("61 * * * *", "Bad minute"),
        ("0 9 * *", "Wrong number"),
        ("0 9 30 2 *", "Bad day"),
        ("daily at 25", "not a time of day"),
        ("daily at 9 and 17:30", "a job for each"),
        ("daily at 3 and 5pm", "am or pm"),
        ("every night at 2", "am or pm"),
        ("daily at 9 Europe/Pariss", "Europe/Paris"),
        ("9" * 150 + "d", "hundred years"),
        ("1m" * 500, "200 characters"),
    ],
)
def test_what_cannot_be_read_is_refused_and_never_guessed(text, says):
    with pytest.raises(BadInput, match=says):
        coming(text)


@pytest.mark.parametrize(
    ("text", "now", "expected"),
    [
        ("0 8 * * *", "2031-03-29T00:00", "03-29 08:00, 03-30 08:00, 03-31 08:00"),
        ("daily at 8", "2031-10-25T00:00", "10-25 08:00, 10-26 08:00, 10-27 08:00"),
        ("30 2 * * *", "2031-03-29T00:00", "03-29 02:30, 03-30 03:00, 03-31 02:30"),
        ("30 2 * * *", "2031-10-25T00:00", "10-25 02:30, 10-26 02:30, 10-27 02:30"),
    ],
)
def test_clock_changes(text, now, expected):
    assert coming(text, now) == expected
