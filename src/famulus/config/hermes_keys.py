"""What older configs, and Hermes's, contain that today's settings do not."""

from msgspec import Struct

from famulus.core.settings.agent import Personality, QuickCommand
from famulus.core.settings.model import ModelChoice, ModelSettings

SHORTHANDS: dict[type[Struct], str] = {
    ModelSettings: "default",
    ModelChoice: "model",
    Personality: "system_prompt",
    QuickCommand: "command",
}
"""The key that a plain string in place of the section stands for."""

RETIRED_KEYS = {
    "fallback_model": "fallback_providers",
    "max_turns": "agent.max_turns",
    "provider": "model.provider",
    "base_url": "model.base_url",
    "model.model": "model.default",
    "model.name": "model.default",
    "compression.summary_model": "auxiliary.compression.model",
    "compression.summary_provider": "auxiliary.compression.provider",
}

INERT_KEYS = {
    "": """
        bedrock code_execution context credential_pool_strategies discord display file_read_max_chars goals honcho
        hooks_auto_accept human_delay kanban known_plugin_toolsets logging lsp matrix mattermost moa model_catalog
        network onboarding openrouter prefill_messages_file privacy prompt_caching sessions slack streaming telegram
        tool_loop_guardrails tool_output toolsets voice whatsapp
    """,
    "agent": "verbose tool_use_enforcement service_tier restart_drain_timeout gateway_timeout_warning",
    "auxiliary": "timeout extra_body download_timeout",
    "checkpoints": "auto_prune max_total_size_mb max_file_size_mb delete_orphans min_interval_hours",
    "compression": "protect_first_n in_place hygiene_hard_message_limit",
    "cron": "mirror_delivery",
    "curator": "prune_builtins backup",
    "updates": "pre_update_backup backup_keep non_interactive_local_changes",
    "memory": "flush_min_turns",
    "security": "tirith_enabled tirith_fail_open tirith_path tirith_timeout allow_lazy_installs",
    "skills": "inline_shell inline_shell_timeout guard_agent_created template_vars",
    "terminal": """
        container_disk container_persistent persistent_shell lifetime_seconds auto_source_bashrc shell_init_files
        modal_mode
    """,
}
"""Hermes's keys that have no effect here, by section. They are accepted without a warning."""
