"""What an HTTP header in the settings may hold."""

import re
from collections.abc import Mapping

from famulus.core.errors import BadInput

_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]*", re.ASCII)
_FRAMING = ("content-length", "transfer-encoding")


def check_headers(headers: Mapping[str, str]) -> None:
    """No error quotes a value, or what follows the fault in a name: either may be a secret."""
    for name, value in headers.items():
        if not name or not _NAME.fullmatch(name):
            shown = name[: len(_NAME.findall(name)[0]) + 1]
            raise BadInput(f"a header's name starts with {shown!r}. Use letters, digits and hyphens, as in X-Team.")
        if name.lower() in _FRAMING:
            raise BadInput(f"the header {name} is worked out for each request. Remove it.")
        if not re.fullmatch(r"[ -~\t]*", value.strip()):
            raise BadInput(f"the header {name} has a line break or a character outside plain ASCII. Enter it again.")
