"""`config.yaml` as types. A field's docstring is its entry in the settings reference."""

from typing import Literal

from msgspec import Struct

from famulus.core.settings.accounts import AccountSettings
from famulus.core.settings.agent import (
    AgentSettings,
    CompressionSettings,
    DelegationSettings,
    Personality,
    PluginSettings,
    QuickCommand,
    ShellHook,
    SpendLimit,
    UpdateSettings,
)
from famulus.core.settings.gateway import (
    CronSettings,
    DashboardSettings,
    GatewaySettings,
    JournalSettings,
    PlatformSettings,
    SessionReset,
)
from famulus.core.settings.learning import CuratorSettings, MemorySettings, SkillSettings
from famulus.core.settings.mcp import McpServer
from famulus.core.settings.model import ModelChoice, ModelSettings, ProviderSettings
from famulus.core.settings.safety import ApprovalSettings, CheckpointSettings, Roles, SecuritySettings, TerminalSettings
from famulus.core.settings.storage import HealthSettings, RetentionSettings, SnapshotSettings
from famulus.core.settings.tools import (
    BrowserSettings,
    ImageSettings,
    SpeechSettings,
    TranscriptionSettings,
    WebSettings,
)


class Settings(Struct, frozen=True):
    model: ModelSettings = ModelSettings()
    """A plain string is short for `model.default`."""
    providers: dict[str, ProviderSettings] = {}
    custom_providers: tuple[ProviderSettings, ...] = ()
    fallback_providers: tuple[ModelChoice, ...] = ()
    """Tried in order when the main model fails."""
    auxiliary: dict[str, ModelChoice] = {}
    """Cheaper models by task, such as `compression`, `approval` or `vision`."""

    agent: AgentSettings = AgentSettings()
    compression: CompressionSettings = CompressionSettings()
    spend_limit: SpendLimit = SpendLimit()
    timezone: str = ""
    """An IANA name such as `Europe/Paris`. The machine's when empty."""
    platform_toolsets: dict[str, tuple[str, ...]] = {}
    """The only toolsets offered on a platform (`cli`, `cron`, `telegram`...)."""

    terminal: TerminalSettings = TerminalSettings()
    approvals: ApprovalSettings = ApprovalSettings()
    command_allowlist: tuple[str, ...] = ()
    """Globs of commands that run without a question."""
    checkpoints: CheckpointSettings = CheckpointSettings()
    security: SecuritySettings = SecuritySettings()

    accounts: dict[str, AccountSettings] = {}
    """Your mail, calendars and contacts, by name. `famulus accounts add` writes these."""
    mcp_servers: dict[str, McpServer] = {}
    web: WebSettings = WebSettings()
    browser: BrowserSettings = BrowserSettings()
    tts: SpeechSettings = SpeechSettings()
    stt: TranscriptionSettings = TranscriptionSettings()
    image_gen: ImageSettings = ImageSettings()
    delegation: DelegationSettings = DelegationSettings()
    plugins: PluginSettings = PluginSettings()
    hooks: dict[str, tuple[ShellHook, ...]] = {}
    """Shell commands by event, such as `pre_tool_call`."""

    quick_commands: dict[str, QuickCommand] = {}
    """Your own slash commands. A plain string is short for `command`."""
    personalities: dict[str, Personality] = {}
    """For `/personality`. A plain string is short for `system_prompt`."""
    updates: UpdateSettings = UpdateSettings()

    memory: MemorySettings = MemorySettings()
    skills: SkillSettings = SkillSettings()
    curator: CuratorSettings = CuratorSettings()

    journal: JournalSettings = JournalSettings()
    retention: RetentionSettings = RetentionSettings()
    snapshots: SnapshotSettings = SnapshotSettings()
    health: HealthSettings = HealthSettings()
    cron: CronSettings = CronSettings()
    gateway: GatewaySettings = GatewaySettings()
    dashboard: DashboardSettings = DashboardSettings()
    platforms: dict[str, PlatformSettings] = {}
    roles: Roles = Roles()
    session_reset: SessionReset = SessionReset()
    group_sessions_per_user: bool = True
    """In a group, each person has a conversation of their own. When false, all share one."""
    thread_sessions_per_user: bool = False
    """The same for a thread or topic, which everyone in it shares by default."""
    unauthorized_dm_behavior: Literal["pair", "ignore", "decline"] = "pair"
    """What a stranger's direct message gets: a pairing code (`pair`), no answer (`ignore`) or a refusal (`decline`)."""
