"""Cron expressions. A schedule may have several, separated by semicolons, and runs when any of them matches."""

import re
from collections.abc import Iterator
from datetime import datetime
from heapq import merge

from cronsim import CronSim, CronSimError

from famulus.core.errors import BadInput

_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_EXPRESSION = re.compile(r"[\d*][\d*/,-]* [\d*][\d*/,-]* [\d*?L][\w*/,-]*( [\w*?/,#-]+){1,3}", re.ASCII | re.IGNORECASE)


def read(text: str) -> str | None:
    """The expression, if `text` has the shape of one."""
    if not _EXPRESSION.fullmatch(text):
        return _MACROS.get(text.lower())
    fields = text.replace("?", "*").split()
    if len(fields) == 6 and not fields[0].isdigit():
        raise BadInput(f"'{text}' has six fields, so the first is seconds, and a job runs at most once a minute.")
    if len(fields) == 6 and not int(fields[0]):  # only five fields get Debian's treatment of clock changes
        del fields[0]
    try:
        CronSim(" ".join(fields), datetime.min)
    except CronSimError as error:
        raise BadInput(f"{error} in '{text}'. The fields are minute, hour, day, month and weekday.") from None
    return " ".join(fields)


def matches(cron: str, after: datetime) -> Iterator[datetime]:
    found = merge(*(CronSim(expression, after) for expression in cron.split("; ")), key=datetime.timestamp)
    # During an hour that the clocks repeat, the first match can be the one that has passed.
    return (moment for moment in found if moment.timestamp() > after.timestamp())
