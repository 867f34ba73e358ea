"""The owner's calendars and contacts: CalDAV, ICS feeds and CardDAV."""
