"""A self-built WeCom app, through encrypted callbacks."""

from famulus.core.platforms import Limits, Manifest, Variable

MANIFEST = Manifest(
    "wecom_callback",
    "WeCom app",
    "famulus.channels.wecom_callback.channel:WeComApp",
    variables=(
        Variable("WECOM_CALLBACK_CORP_ID", "The company's id (企业ID)"),
        Variable("WECOM_CALLBACK_CORP_SECRET", "The app's Secret", secret=True),
        Variable("WECOM_CALLBACK_AGENT_ID", "The app's AgentId"),
        Variable("WECOM_CALLBACK_TOKEN", "The Token for receiving messages", secret=True),
        Variable("WECOM_CALLBACK_ENCODING_AES_KEY", "The EncodingAESKey", secret=True),
    ),
    steps=(
        "In WeCom's admin console, create a self-built app (自建应用).",
        "Under Receive Messages (接收消息), generate a Token and an EncodingAESKey. Do not save yet.",
        "Have a public address passed to http://127.0.0.1:8645/wecom_callback, finish here, and start the gateway.",
        "Save that address as the URL, then add this machine's public IP address to the app's trusted ones (可信IP).",
    ),
    abilities=("files", "standalone"),
    limits=Limits(text=2048, unit="bytes", chat_interval=2.3),  # past 30 a minute, WeCom drops posts unannounced
    chat_pattern=r"\w[\w.@-]*",  # not `@all`
    user_id=str.lower,
    replayable=True,
    tested_against="A fake, checked with wechatpy",
)
