"""Finding what is wrong with a home, by trying each of its parts."""

import asyncio
import dataclasses
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, suppress

from msgspec.structs import replace

from famulus.app.compose import open_engine
from famulus.config import load_config
from famulus.core.config import Config
from famulus.core.errors import FamulusError
from famulus.core.home import Home
from famulus.engine.engine import Engine
from famulus.features.snapshots import damage
from famulus.journal.database import Damaged
from famulus.upkeep.doctor import local, probes
from famulus.upkeep.doctor.findings import Finding

PROBE_SECONDS = 240
Check = Callable[[Engine], AsyncIterator[Finding]]
Report = list[tuple[Finding, bool]]
"""Each with whether it was mended."""


async def examine(home: Home, environ: Mapping[str, str], *, offline: bool, fix: bool) -> Report:
    findings = [*local.permissions(home), *local.disk(home), *local.unfinished_update(environ)]
    async with AsyncExitStack() as stack:
        stage, advice = "config", "Mend it with `famulus config edit`."
        try:
            config = load_config(home.root, environ=environ)
            where = f"`famulus config edit` opens the settings, and variables go in {home.env}."
            findings += [Finding(stage, warning, where, "warning") for warning in config.warnings]
            stage, advice = "journal", "Put that right."
            engine = await stack.enter_async_context(open_engine(_unforgiving(config)))
        except Damaged as error:
            findings.append(Finding(stage, f"The journal is damaged: {error.how}.", damage.ADVICE))
        except (FamulusError, OSError) as error:
            findings.append(Finding(stage, str(error), f"{advice} Then run this again, as it stopped here."))
        else:
            checks: list[Check] = [*local.CHECKS, *(() if offline else probes.CHECKS)]
            for found in await asyncio.gather(*(_run(check, engine) for check in checks)):
                findings += found
        return [(finding, fix and await _mended(finding)) for finding in findings]


def _unforgiving(config: Config) -> Config:
    """A fallback would hide the main model's fault."""
    agent = replace(config.settings.agent, api_max_retries=0)
    return dataclasses.replace(config, settings=replace(config.settings, fallback_providers=(), agent=agent))


async def _run(check: Check, engine: Engine) -> list[Finding]:
    found, name = [], check.__name__
    try:
        async with asyncio.timeout(PROBE_SECONDS):
            async for finding in check(engine):
                found.append(finding)
    except Exception as error:  # noqa: BLE001
        why = f"It took over {PROBE_SECONDS} seconds." if isinstance(error, TimeoutError) else probes.describe(error)
        found.append(Finding(name, f"It could not be checked. {why}", "`famulus logs errors` may say more."))
    return [dataclasses.replace(finding, problem=engine.redactor.redact(finding.problem)) for finding in found]


async def _mended(finding: Finding) -> bool:
    if finding.mend:
        with suppress(FamulusError, OSError):
            await finding.mend()
            return True
    return False
