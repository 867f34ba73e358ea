"""Reaching a speech or image provider."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from famulus.core.config import Config
from famulus.core.errors import FamulusError, NotFound
from famulus.features.media import providers
from famulus.support.services import ServiceClient

_GONE = (
    r"not.found|not exist|no longer|deprecated|decommissioned|retired|shut down|library voices"
    r"|(invalid|unsupported).(model|voice|value)"
)


def service(config: Config, provider: str, base_url: str, *, voice: bool) -> ServiceClient:
    variable, key = providers.key(config, provider, voice=voice)
    if provider == "elevenlabs":
        headers = {"xi-api-key": key}
    else:
        scheme = "Key" if provider == "fal" else "Bearer"
        headers = {"Authorization": f"{scheme} {key}"} if key else {}
    return ServiceClient(providers.TITLES[provider], base_url, config.env, headers, f"Check {variable}.", seconds=300)


@contextmanager
def chosen_by(*settings: str) -> Iterator[None]:
    """Inside, an answer that there is no such model or voice names the settings that choose them."""
    try:
        yield
    except FamulusError as error:
        if isinstance(error, NotFound) or re.search(_GONE, str(error), re.IGNORECASE):
            advice = f"If it has been retired, change {' or '.join(settings)}, or unset it to get the default."
            raise FamulusError(f"{error} {advice}") from None
        raise
