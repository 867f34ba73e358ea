"""One event as it is stored: a series with its exceptions. Edits keep whatever they do not touch."""

import re
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any, Self
from uuid import uuid4
from zoneinfo import ZoneInfo

import recurring_ical_events
from icalendar import Calendar, Event, vCalAddress, vRecur

from famulus.core.errors import BadInput, NotFound
from famulus.features.calendar import times
from famulus.features.calendar.times import DAY, Span
from famulus.support.text import one_line

_ESSENTIAL = (
    "RECURRENCE-ID",
    "DTSTART",
    "DTEND",
    "DURATION",
    "RRULE",
    "RDATE",
    "EXDATE",
    "SUMMARY",
    "LOCATION",
    "DESCRIPTION",
)
_WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
_FREQUENCIES = ("HOURLY", "DAILY", "WEEKLY", "MONTHLY", "YEARLY")
_HOUR = timedelta(hours=1)


@dataclass(frozen=True)
class Details:
    """None leaves a thing as it is."""

    title: str | None = None
    start: date | None = None
    end: date | None = None
    """For whole days, the last one."""
    location: str | None = None
    notes: str | None = None
    repeat: str | None = None
    attendees: tuple[str, ...] | None = None


class Series:
    def __init__(self, calendar: Calendar, zone: ZoneInfo) -> None:
        self._calendar, self._zone = calendar, zone

    @classmethod
    def parse(cls, text: str, zone: ZoneInfo) -> list[Self]:
        """One for each event in it. A feed has many."""
        try:
            whole = Calendar.from_ical(text.removeprefix("\ufeff"))
        except Exception as error:  # noqa: BLE001 (the parser raises anything at a malformed file)
            raise BadInput(f"It is not valid iCalendar: {one_line(str(error))}") from None
        groups: dict[str, list[Event]] = {}
        for event in whole.events:
            groups.setdefault(str(event.get("UID") or id(event)), []).append(event)
        if len(groups) == 1:
            return [cls(whole, zone)]
        return [cls(Calendar(whole), zone)._holding(events) for events in groups.values()]

    @classmethod
    def new(cls, details: Details, organizer: str, zone: ZoneInfo) -> Self:
        if not (details.title and details.start):
            raise BadInput("A new event needs a title and a start.")
        calendar = Calendar({"VERSION": "2.0", "PRODID": "-//Famulus//EN"})
        series = cls(calendar, zone)._holding([event := Event({"UID": str(uuid4())})])
        series._edit(event, details, organizer)
        return series

    def _holding(self, events: list[Event]) -> Self:
        self._calendar.subcomponents.extend(events)
        return self

    @property
    def uid(self) -> str:
        return str(self.main.get("UID", ""))

    @property
    def main(self) -> Event:
        """Someone who is invited to only one of a series has no more than that exception."""
        return next((event for event in self._events if "RECURRENCE-ID" not in event), self._events[0])

    @property
    def _events(self) -> list[Event]:
        return self._calendar.events

    @property
    def repeats(self) -> bool:
        return len(self._events) > 1 or "RRULE" in self.main or "RDATE" in self.main

    @property
    def has_ranges(self) -> bool:
        """An exception holds for all the later occurrences too."""
        return any("RANGE" in each.params for event in self._events for each in _all(event, "RECURRENCE-ID"))

    @property
    def people(self) -> set[str]:
        return {address for event in self._events for address in people(event)}

    @property
    def essence(self) -> list[str]:
        """What a person would call a change. Servers rewrite the rest, and guests answer."""

        def words(event: Event) -> str:
            values = [sorted(self._plain(value) for value in _all(event, name)) for name in _ESSENTIAL]
            return ascii([values, is_cancelled(event), sorted(people(event, "ATTENDEE"))])

        return sorted(map(words, self._events))

    def _plain(self, value: Any) -> str:
        if isinstance(moment := getattr(value, "dt", None), date):
            return str(times.instant(moment, self._zone))
        return str(value.to_ical()).strip()

    def text(self) -> str:
        start = times.day_of(self.main.start)
        with suppress(ValueError):  # a zone that only its own server knows
            self._calendar.add_missing_timezones(date(start.year - 1, 1, 1), date(max(start.year + 12, 2038), 1, 1))
        self._calendar.pop("METHOD", None)  # CalDAV forbids it
        return str(self._calendar.to_ical().decode())

    def between(self, span: Span) -> list[Event]:
        for event in self._events:
            for rule in _all(event, "RRULE"):
                _check_rule(rule)
        query = recurring_ical_events.of(self._calendar)
        found = query.between((span.start - DAY).astimezone(self._zone), (span.end + DAY).astimezone(self._zone))
        return [event for event in found if _overlaps(self.span_of(event), span) and not is_cancelled(event)]

    def span_of(self, event: Event) -> Span:
        return Span(times.instant(event.start, self._zone), times.instant(event.end, self._zone))

    def key_of(self, event: Event) -> str:
        """Which of the series it is. That stays the same when it is moved."""
        moment = event.decoded("RECURRENCE-ID") if "RECURRENCE-ID" in event else event.start
        if not isinstance(self.main.start, datetime):
            return f"{moment:%Y%m%d}"
        return f"{times.instant(moment, self._zone):%Y%m%dT%H%M%S}".removesuffix("00")

    def occurrence(self, key: str) -> Event:
        """The exception for it, or else an event that could become one. Without a key, the main event."""
        if not key:
            return self.main
        for event in self._events:
            if "RECURRENCE-ID" in event and self.key_of(event) == key and not is_cancelled(event):
                return event
        with suppress(ValueError):
            day = datetime.strptime(key[:8], "%Y%m%d").replace(tzinfo=UTC)
            for found in self.between(Span(day - DAY, day + 2 * DAY)):
                if self.key_of(found) == key:
                    return self._exception(found)
        raise NotFound("That occurrence is no longer in the calendar. List the events again.")

    def _exception(self, found: Event) -> Event:
        event = deepcopy(found)
        _set(event, "RECURRENCE-ID", times.like(found.decoded("RECURRENCE-ID"), self.main.start, self._zone))
        event.subcomponents = deepcopy(self.main.subcomponents)
        return event

    def change_one(self, key: str, details: Details, organizer: str) -> Event:
        if details.repeat is not None:
            raise BadInput("How it repeats belongs to the whole series. Add series=true.")
        event = self.occurrence(key)
        if not any(event is own for own in self._events):
            self._holding([event])
        self._edit(event, details, organizer)
        return event

    def change_all(self, key: str, details: Details, organizer: str) -> Event:
        """With a key, the times are those of that occurrence, and the others move by as much."""
        main, was, before = self.main, self.main.start, deepcopy(self.main)
        if key and (details.start or details.end):
            details = self._for_the_first(self.occurrence(key), details)
        self._edit(main, details, organizer)
        if isinstance(was, datetime) != isinstance(main.start, datetime) and "RRULE" in before:
            raise BadInput("A series cannot change between whole days and times. Make a new one, and delete this.")
        if self.repeats and (shift := _wall(main.start) - _wall(was)):
            self._shift_rules(was, shift, keep_rule=details.repeat is not None)
        for event in self._events:
            if event is not main and "RRULE" not in main and "RDATE" not in main and details.repeat is not None:
                self._calendar.subcomponents.remove(event)
            elif event is not main:
                self._follow(event, before, details, organizer)
        return main

    def _for_the_first(self, chosen: Event, details: Details) -> Details:
        first = self.main.start
        if isinstance(details.start or first, datetime) != isinstance(first, datetime):
            return details
        usual = times.like(chosen.decoded("RECURRENCE-ID"), first, self._zone)
        back = _wall(usual) - _wall(first)
        start, end = (each and times.like(each, first, self._zone) - back for each in (details.start, details.end))
        return Details(**{**vars(details), "start": start, "end": end})

    def _shift_rules(self, was: date, shift: timedelta, *, keep_rule: bool) -> None:
        main = self.main
        for name in ("EXDATE", "RDATE"):
            moments = [each.dt for line in _all(main, name) for each in line.dts]
            if any(not isinstance(moment, date) for moment in moments):
                raise BadInput("This series has dates with lengths of their own. Move it in a calendar program.")
            main.pop(name, None)
            for moment in moments:
                main.add(name, times.like(moment, was, self._zone) + shift)
        days = (times.day_of(main.start) - times.day_of(was)).days
        for rule in () if keep_rule else _all(main, "RRULE"):
            parts = {part for part in rule if part.startswith("BY")}
            if days and parts == {"BYDAY"} and rule["FREQ"] == ["WEEKLY"] and len(rule["BYDAY"]) == 1:
                rule["BYDAY"] = [_WEEKDAYS[main.start.weekday()]]
            elif (days and parts) or parts & {"BYHOUR", "BYMINUTE"}:
                raise BadInput(f"It repeats by {rule.to_ical().decode()}. To move it so, give the new repeat too.")
            if "UNTIL" in rule:  # Its last occurrence must not fall off the end.
                until = rule["UNTIL"][0]
                later = times.like(until, was, self._zone) + (shift if isinstance(until, datetime) else timedelta(days))
                rule["UNTIL"] = [times.like(later, until, self._zone)]

    def _follow(self, event: Event, before: Event, details: Details, organizer: str) -> None:
        """An exception takes on the series' changes, except in what made it an exception."""
        usual = times.like(event.decoded("RECURRENCE-ID"), before.start, self._zone)
        moved = usual + (_wall(self.main.start) - _wall(before.start))
        _set(event, "RECURRENCE-ID", moved)
        if self.span_of(event).start == times.instant(usual, self._zone):
            length = event.duration if event.duration != before.duration else self.main.duration
            _set_times(event, moved, moved + length)
        texts = {"title": "SUMMARY", "location": "LOCATION", "notes": "DESCRIPTION"}
        same = {field: getattr(details, field) for field, name in texts.items() if event.get(name) == before.get(name)}
        self._edit(event, Details(**same, attendees=details.attendees), organizer)

    def cancel_one(self, key: str) -> bool:
        """False if nothing of the series would be left."""
        event, main = self.occurrence(key), self.main
        self._calendar.subcomponents = [each for each in self._calendar.subcomponents if each is not event]
        if "RECURRENCE-ID" not in main:
            main.add("EXDATE", times.like(event.decoded("RECURRENCE-ID"), main.start, self._zone))
            _revise(main)
        return bool(self._events)

    def supersede(self, other: "Series") -> None:
        """Guests' programs ignore a version whose number is not the highest."""
        highest = max(int(event.get("SEQUENCE", 0)) for event in (*other._events, *self._events))
        for event in self._events:
            _set(event, "SEQUENCE", highest)
            _revise(event)

    def _edit(self, event: Event, details: Details, organizer: str) -> None:
        if details.start or details.end:
            _set_times(event, *self._times(event, details))
        for name, text in (("SUMMARY", details.title), ("LOCATION", details.location), ("DESCRIPTION", details.notes)):
            if text is not None:
                _set(event, name, re.sub(r"[\x00-\x08\x0b-\x1f\x7f]", "", text).strip() or None)
        if details.repeat is not None:
            _set(event, "RRULE", self._rule(details.repeat, event.start))
        if details.attendees is not None:
            _invite(event, details.attendees, organizer)
        _revise(event)

    def _times(self, event: Event, details: Details) -> tuple[date, date]:
        """A move keeps the length and the event's own zone."""
        old = event.start if "DTSTART" in event else None
        start, end = details.start or event.start, details.end
        if end and isinstance(end, datetime) != isinstance(start, datetime):
            raise BadInput("Give the start and the end both as days, or both as times.")
        same_kind = old and isinstance(old, datetime) == isinstance(start, datetime)
        if not isinstance(start, datetime):
            end = end + DAY if end else start + (max(event.duration, DAY) if same_kind else DAY)
        else:
            length = (span := self.span_of(event)).end - span.start if same_kind else _HOUR
            end = end or times.instant(start, self._zone) + length
            start = times.like(start, old or start, self._zone)
            end = times.like(end, start, self._zone)
        if details.end and times.instant(end, self._zone) <= times.instant(start, self._zone):
            raise BadInput("The end must be after the start.")
        return start, end

    def _rule(self, text: str, start: date) -> vRecur | None:
        if (text := text.strip().upper().removeprefix("RRULE:")) in ("", "NONE", "NEVER"):
            return None
        try:
            rule: vRecur = vRecur.from_ical(f"FREQ={text}" if text in _FREQUENCIES else text)
        except ValueError:
            rule = vRecur()
        _check_rule(rule)
        if until := rule.get("UNTIL", [None])[0]:  # It must be of the start's kind, and in UTC if that has a zone.
            last = until if isinstance(until, datetime) else datetime.combine(until, datetime.max.time())
            if not isinstance(start, datetime):
                rule["UNTIL"] = [last.date()]
            else:
                rule["UNTIL"] = [times.instant(last, self._zone) if start.tzinfo else last.replace(tzinfo=None)]
        return rule


def people(event: Event, *names: str) -> list[str]:
    """Their addresses. iCloud puts a path of its own in place of one, and the address beside it."""
    return [address_of(person) for name in names or ("ORGANIZER", "ATTENDEE") for person in _all(event, name)]


def address_of(person: vCalAddress) -> str:
    is_mail = person.lower().startswith("mailto:")
    return one_line(person[7:] if is_mail else person.params.get("EMAIL", person), 254).lower()


def has_declined(event: Event, own: set[str]) -> bool:
    answers = (person.params.get("PARTSTAT", "") for person in _all(event, "ATTENDEE") if address_of(person) in own)
    return any(answer.upper() == "DECLINED" for answer in answers)


def is_cancelled(event: Event) -> bool:
    return str(event.get("STATUS", "")).upper() == "CANCELLED"


def _overlaps(event: Span, span: Span) -> bool:
    return event.start < span.end and (event.end > span.start or event.start >= span.start)


def _check_rule(rule: vRecur) -> None:
    """Anyone can put an invitation in a calendar, and one that repeats each second would take hours to list."""
    per_hour = len(rule.get("BYMINUTE", [0])) * len(rule.get("BYSECOND", [0]))
    if rule.get("FREQ", [""])[0] not in _FREQUENCIES or per_hour > 4 or int(rule.get("INTERVAL", [1])[0]) < 1:
        raise BadInput("Write the repeat like weekly, or FREQ=WEEKLY;BYDAY=MO,TH;UNTIL=20311231, and hourly at most.")


def _invite(event: Event, addresses: tuple[str, ...], organizer: str) -> None:
    """Those who stay keep their answers."""
    host = people(event, "ORGANIZER") or [organizer]
    kept = [person for person in _all(event, "ATTENDEE") if address_of(person) in (*addresses, *host)]
    event.pop("ATTENDEE", None)
    for person in kept:
        event.add("ATTENDEE", person)
    for address in sorted(set(addresses) - set(map(address_of, kept))):
        event.add("ATTENDEE", f"mailto:{address}", {"PARTSTAT": "NEEDS-ACTION", "RSVP": "TRUE"})
    if addresses and "ORGANIZER" not in event:
        if not organizer:
            raise BadInput("Inviting people needs your own address. Add the account again with --address.")
        event.add("ORGANIZER", f"mailto:{organizer}")


def _set_times(event: Event, start: date, end: date) -> None:
    event.pop("DURATION", None)
    for name, moment in (("DTSTART", start), ("DTEND", end)):
        # An hour that comes twice as the clocks go back means the first, unless it is written in UTC.
        _set(event, name, moment.astimezone(UTC) if isinstance(moment, datetime) and moment.fold else moment)


def _revise(event: Event) -> None:
    _set(event, "SEQUENCE", int(event.get("SEQUENCE", -("DTSTAMP" not in event))) + 1)
    for name in ("DTSTAMP", "LAST-MODIFIED"):
        _set(event, name, datetime.now(UTC))


def _set(event: Event, name: str, value: object) -> None:
    event.pop(name, None)
    if value is not None:
        event.add(name, value)


def _all(event: Event, name: str) -> list[Any]:
    value = event.get(name, [])
    return value if isinstance(value, list) else [value]


def _wall(moment: date) -> datetime:
    return (
        moment.replace(tzinfo=None) if isinstance(moment, datetime) else datetime.combine(moment, datetime.min.time())
    )
