"""The providers that Famulus knows. One that speaks a known protocol is just a row."""

from collections.abc import Mapping

from famulus.models.provider import Provider, Refusal, SignIn

MESSAGES, RESPONSES = "anthropic_messages", "responses"


def _row(name: str, address: str, keys: str, **details: object) -> Provider:
    variables = tuple(key.replace("*", "_API_KEY") for key in keys.split())
    return Provider(name, f"https://{address}", variables, **details)  # type: ignore[arg-type]


def _local(name: str, port: int, *keys: str) -> Provider:
    return Provider(name, f"http://127.0.0.1:{port}/v1", keys, auth="optional", local=True)


def _closed(name: str, product: str, instead: str) -> Provider:
    note = (
        f"Its sign-in needs the client id of {product}, which Famulus does not borrow. Use {instead} with an API key."
    )
    return Provider(name, unusable=True, note=note)


_OPENCODE = {"claude": MESSAGES, "gpt-": RESPONSES}
CHATGPT, CHATGPT_USAGE = "openai-codex", "https://chatgpt.com/settings/usage"
_CHATGPT_REFUSALS = (
    Refusal(
        "subscription_sharing_usage_limit_exceeded",
        "quota",
        f"Your ChatGPT plan, or the share of it that Famulus may use, is used up for now. See {CHATGPT_USAGE}, "
        "or add a fallback with `famulus fallback add`.",
    ),
    Refusal(
        "subscription_sharing_user_not_eligible",
        "auth",
        "This ChatGPT account cannot use its plan in other programs, which takes Plus or Pro. "
        "Choose another model with `famulus model`.",
    ),
    Refusal(
        "subscription_sharing_us(age|er)_unavailable", "outage", "ChatGPT cannot check your plan now. Try again later."
    ),
    Refusal(
        "^401|subscription_sharing_invalid_user|chatpass_v2_",
        "auth",
        "ChatGPT no longer accepts the sign-in. Run `famulus auth add chatgpt`.",
    ),
    Refusal(
        r'^403 .*?"(?:detail|message)": "([^"]{1,300})',
        "auth",
        r"ChatGPT does not allow this request (403: \1). Choose another model with `famulus model`.",
    ),
)

# With `provider: auto`, the first row whose key is set wins.
PROVIDERS: Mapping[str, Provider] = {
    "openrouter": _row(
        "OpenRouter",
        "openrouter.ai/api/v1",
        "OPENROUTER*",
        default_model="anthropic/claude-sonnet-5.5",
        sign_in=SignIn("https://openrouter.ai/auth", "https://openrouter.ai/api/v1/auth/keys"),
        quirks=("reasoning_object",),
        headers={"X-Title": "Famulus"},
    ),
    "anthropic": _row(
        "Anthropic",
        "api.anthropic.com",
        "ANTHROPIC* ANTHROPIC_TOKEN",
        protocol=MESSAGES,
        default_model="claude-sonnet-5-5",
        header_env={"anthropic-workspace-id": "ANTHROPIC_WORKSPACE_ID"},
        foreign_keys=("sk-ant-oat",),
        refusals=(
            Refusal(
                "anthropic-workspace-id",
                "auth",
                "Anthropic wants to know which workspace this key acts in. Find its id under Settings, Workspaces in "
                "the Console and run `famulus config set ANTHROPIC_WORKSPACE_ID wrkspc_...`, or use a key that "
                "belongs to one workspace and unset that variable.",
            ),
        ),
        note="A Claude subscription's token (sk-ant-oat...) is issued for Claude Code alone, so it is not used.",
    ),
    "openai-api": _row(
        "OpenAI",
        "api.openai.com/v1",
        "OPENAI*",
        protocol=RESPONSES,
        default_model="gpt-6.1-sol",
        quirks=("max_completion_tokens", "cache_key"),
    ),
    "gemini": _row(
        "Google Gemini",
        "generativelanguage.googleapis.com/v1beta",
        "GEMINI* GOOGLE*",
        protocol="gemini",
        default_model="gemini-3.8-flash",
        priced_as="google",
    ),
    "xai": _row("xAI", "api.x.ai/v1", "XAI*", protocol=RESPONSES, default_model="grok-4.7"),
    "deepseek": _row(
        "DeepSeek", "api.deepseek.com/v1", "DEEPSEEK*", default_model="deepseek-flash", quirks=("reasoning_content",)
    ),
    "mistral": _row(
        "Mistral",
        "api.mistral.ai/v1",
        "MISTRAL*",
        default_model="mistral-medium-latest",
        quirks=("short_call_ids", "strict_turns", "no_stream_options"),
    ),
    "groq": _row("Groq", "api.groq.com/openai/v1", "GROQ*", default_model="openai/gpt-oss-120b"),
    "together": _row("Together AI", "api.together.ai/v1", "TOGETHER*", default_model="openai/gpt-oss-120b"),
    "cerebras": _row("Cerebras", "api.cerebras.ai/v1", "CEREBRAS*", default_model="gpt-oss-120b"),
    "fireworks": _row("Fireworks", "api.fireworks.ai/inference/v1", "FIREWORKS*"),
    "sambanova": _row("SambaNova", "api.sambanova.ai/v1", "SAMBANOVA*"),
    "cohere": _row(
        "Cohere", "api.cohere.ai/compatibility/v1", "COHERE* CO*", priced_as="cohere", quirks=("no_stream_options",)
    ),
    "nebius": _row("Nebius", "api.tokenfactory.nebius.com/v1", "NEBIUS*"),
    "vercel": _row("Vercel AI Gateway", "ai-gateway.vercel.sh/v1", "AI_GATEWAY*", quirks=("reasoning_object",)),
    "zai": _row(
        "Z.AI",
        "api.z.ai/api/paas/v4",
        "GLM* ZAI* Z_AI*",
        refusals=(
            Refusal(
                r'"code": "?1113\b',
                "quota",
                "The account at Z.AI has no balance. Top it up, or if you have a GLM Coding Plan, "
                "choose zai-coding-plan with `famulus model`.",
            ),
        ),
    ),
    "zai-coding-plan": _row("Z.AI Coding Plan", "api.z.ai/api/coding/paas/v4", "ZAI_CODING_PLAN* GLM* ZAI* Z_AI*"),
    "kimi-coding": _row(
        "Kimi",
        "api.moonshot.ai/v1",
        "KIMI* KIMI_CODING* MOONSHOT*",
        quirks=("reasoning_content",),
        row_by_key={"sk-kimi-": "kimi-coding-plan"},
    ),
    "kimi-coding-plan": _row(
        "Kimi Code",
        "api.kimi.com/coding",
        "KIMI_CODING*",
        protocol=MESSAGES,
        refusals=(
            Refusal(
                "only available for coding agents",
                "auth",
                "Kimi Code admits only programs that it knows, and Famulus does not pose as one. "
                "Use a key from platform.moonshot.ai, or choose another model with `famulus model`.",
            ),
        ),
    ),
    "kimi-coding-cn": _row("Kimi (China)", "api.moonshot.cn/v1", "KIMI_CN*", quirks=("reasoning_content",)),
    "minimax": _row("MiniMax", "api.minimax.io/anthropic", "MINIMAX*", protocol=MESSAGES),
    "minimax-cn": _row("MiniMax (China)", "api.minimaxi.com/anthropic", "MINIMAX_CN*", protocol=MESSAGES),
    "alibaba": _row("Alibaba Model Studio", "dashscope-intl.aliyuncs.com/compatible-mode/v1", "DASHSCOPE*"),
    "alibaba-coding-plan": _row("Alibaba Coding Plan", "coding-intl.dashscope.aliyuncs.com/v1", "ALIBABA_CODING_PLAN*"),
    "stepfun": _row("StepFun", "api.stepfun.ai/step_plan/v1", "STEPFUN*"),
    "xiaomi": _row("Xiaomi MiMo", "api.xiaomimimo.com/v1", "XIAOMI*", quirks=("reasoning_content",)),
    "tencent-tokenhub": _row("Tencent TokenHub", "tokenhub.tencentmaas.com/v1", "TOKENHUB*"),
    "nvidia": _row("NVIDIA NIM", "integrate.api.nvidia.com/v1", "NVIDIA*"),
    "ollama-cloud": _row("Ollama Cloud", "ollama.com/v1", "OLLAMA*"),
    "opencode-zen": _row(
        "OpenCode Zen", "opencode.ai/zen/v1", "OPENCODE_ZEN*", protocol_by_model={**_OPENCODE, "gemini": "gemini"}
    ),
    "opencode-go": _row(
        "OpenCode Go",
        "opencode.ai/zen/go/v1",
        "OPENCODE_GO*",
        protocol_by_model={**_OPENCODE, "minimax": MESSAGES},
        conversation_header="x-opencode-session",
    ),
    "kilocode": _row("Kilo Code", "api.kilo.ai/api/gateway", "KILOCODE*", quirks=("reasoning_object",)),
    "arcee": _row("Arcee", "api.arcee.ai/api/v1", "ARCEEAI*"),
    "gmi": _row("GMI Cloud", "api.gmi-serving.com/v1", "GMI*"),
    "deepinfra": _row("DeepInfra", "api.deepinfra.com/v1/openai", "DEEPINFRA*"),
    "novita": _row("Novita", "api.novita.ai/openai/v1", "NOVITA*"),
    "upstage": _row("Upstage", "api.upstage.ai/v1", "UPSTAGE*"),
    "nous": _row(
        "Nous Portal",
        "inference-api.nousresearch.com/v1",
        "NOUS*",
        sign_in=SignIn(
            "https://portal.nousresearch.com/api/oauth/device/code",
            "https://portal.nousresearch.com/api/oauth/token",
            "NOUS_CLIENT_ID",
            "inference:invoke",
            "x-nous-refresh-token",
        ),
        note="Takes an API key. Sign-in needs a client id that Nous issued to you, in NOUS_CLIENT_ID.",
    ),
    "huggingface": _row("Hugging Face", "router.huggingface.co/v1", "HF_TOKEN"),
    "copilot": _row(
        "GitHub Copilot",
        "api.githubcopilot.com",
        "COPILOT_GITHUB_TOKEN GH_TOKEN GITHUB_TOKEN",
        sign_in=SignIn(
            "https://github.com/login/device/code",
            "https://github.com/login/oauth/access_token",
            "COPILOT_CLIENT_ID",
            "read:user",
        ),
        protocol_by_model={r"gpt-[5-9](?!-mini)": RESPONSES},
        refusals=(
            Refusal(
                "personal access tokens are not supported",
                "auth",
                "GitHub Copilot takes no personal access token. Put an OAuth token (gho_...), such as `gh auth token` "
                "prints after a sign-in by browser, in COPILOT_GITHUB_TOKEN, "
                "or run `famulus auth add copilot --sign-in`.",
            ),
        ),
        note="Takes an OAuth token (gho_...), not a personal access token. "
        "Sign-in needs the client id of your own OAuth app, in COPILOT_CLIENT_ID.",
    ),
    "azure-foundry": Provider(
        "Azure AI Foundry",
        key_env=("AZURE_FOUNDRY_API_KEY",),
        protocol_by_model={"claude": MESSAGES, r"gpt-[5-9]|o\d|codex": RESPONSES},
        priced_as="azure",
        note="Set model.base_url to the resource's address, ending in /openai/v1 or /anthropic.",
    ),
    "vertex": Provider(
        "Google Vertex AI",
        protocol="gemini",
        auth="google",
        protocol_by_model={"claude": MESSAGES},
        priced_as="google",
        note="Uses Google's default credentials, GOOGLE_CLOUD_PROJECT and GOOGLE_CLOUD_LOCATION.",
    ),
    "bedrock": Provider(
        "Amazon Bedrock",
        key_env=("AWS_BEARER_TOKEN_BEDROCK",),
        protocol="bedrock_converse",
        auth="aws",
        priced_as="aws",
        note="Uses AWS's usual credentials and AWS_REGION.",
    ),
    "ollama": _local("Ollama", 11434),
    "lmstudio": _local("LM Studio", 1234, "LM_API_KEY"),
    "llamacpp": _local("llama.cpp", 8080, "LLAMACPP_API_KEY"),
    "vllm": _local("vLLM", 8000, "VLLM_API_KEY"),
    "sglang": _local("SGLang", 30000, "SGLANG_API_KEY"),
    "local": Provider("This machine", auth="optional", local=True, note="Set up by `famulus model local`."),
    "custom": Provider("Custom endpoint", auth="optional", note="Set model.base_url, and model.api_key if needed."),
    CHATGPT: _row(
        "ChatGPT",
        "api.openai.com/v1",
        "",
        protocol=RESPONSES,
        sign_in=SignIn(
            "https://auth.openai.com/api/accounts/authorize",
            "https://auth.openai.com/api/accounts/oauth/token",
            scope="openid profile email offline_access resource.invoke chatgpt.tokens.use.direct",
            registers=True,
            resource="https://api.openai.com/v1",
            revoke_url="https://auth.openai.com/api/accounts/oauth/revoke",
        ),
        quirks=("cache_key",),
        refusals=_CHATGPT_REFUSALS,
        chatgpt_plan=True,
        note="Uses your Plus or Pro plan. Sign in with `famulus auth add chatgpt`.",
    ),
    "xai-oauth": _closed("Grok subscription", "another program", "xai"),
    "minimax-oauth": _closed("MiniMax subscription", "another program", "minimax"),
    "qwen-oauth": _closed("Qwen Portal", "Qwen Code", "alibaba"),
    "copilot-acp": Provider(
        "GitHub Copilot CLI",
        unusable=True,
        note="It is an agent whose own tools would act outside Famulus's sandbox and approvals. Use copilot.",
    ),
}

ALIASES = {
    "openai": "openai-api",
    "chatgpt": CHATGPT,
    "claude": "anthropic",
    "google": "gemini",
    "aws": "bedrock",
    "azure": "azure-foundry",
    "github-copilot": "copilot",
    "grok": "xai",
    "glm": "zai",
    "kimi": "kimi-coding",
    "moonshot": "kimi-coding",
    "dashscope": "alibaba",
    "hf": "huggingface",
    "llama.cpp": "llamacpp",
    "llama-cpp": "llamacpp",
    "lm-studio": "lmstudio",
}
