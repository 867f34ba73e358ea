"""The owner's own mailboxes, calendars and address books."""

from typing import Literal

from msgspec import Struct


class AccountSettings(Struct, frozen=True, omit_defaults=True):
    address: str = ""
    """The mail address. The password is `ACCOUNT_<NAME>_PASSWORD` in `.env`."""
    full_name: str = ""
    """Shown beside the address in mail that is sent."""
    user: str = ""
    """The login, if it is not the address."""
    imap: str = ""
    """`imaps://HOST[:PORT]` for TLS, or `imap://HOST[:PORT]` for STARTTLS."""
    smtp: str = ""
    """`smtps://HOST[:PORT]` for TLS, or `smtp://HOST[:PORT]` for STARTTLS."""
    calendar: str = ""
    """The address of a CalDAV server, or of one calendar on it."""
    feed: bool = False
    """The calendar is an ICS feed. Its address is often secret, so it is `ACCOUNT_<NAME>_FEED` in `.env`."""
    contacts: str = ""
    """The address of a CardDAV server, or of one address book on it."""
    sign_in: Literal["", "google", "microsoft"] = ""
    """Who issues its OAuth tokens, which are kept in `auth.json`. It then has no password."""
