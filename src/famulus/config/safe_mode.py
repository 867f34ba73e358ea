"""`--safe-mode`: a config without the user's own additions."""

from dataclasses import replace

from famulus.core.config import Config
from famulus.core.settings import Settings
from famulus.core.settings.learning import MemorySettings

_KEPT = """
    model providers custom_providers fallback_providers auxiliary agent compression spend_limit timezone journal
    terminal approvals checkpoints security
"""


def safe_mode(config: Config) -> Config:
    """For `Config.overridden`. Features that read the user's files look at `Config.safe_mode` themselves."""
    kept = {name: getattr(config.settings, name) for name in _KEPT.split()}
    no_memory = MemorySettings(memory_enabled=False, user_profile_enabled=False)
    return replace(config, settings=Settings(**kept, memory=no_memory), safe_mode=True)
