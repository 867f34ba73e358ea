"""SMS and MMS, through Twilio."""

from famulus.core.platforms import Limits, Manifest, Variable, phone_digits

MANIFEST = Manifest(
    "sms",
    "SMS",
    "famulus.channels.sms.channel:Sms",
    variables=(
        Variable("TWILIO_ACCOUNT_SID", "The Account SID, AC…"),
        Variable("TWILIO_AUTH_TOKEN", "The Auth Token", secret=True),
        Variable("TWILIO_PHONE_NUMBER", "Your Twilio number, with its country code"),
    ),
    steps=(
        "At https://console.twilio.com, get a number that can send SMS, and copy the Account SID and Auth Token.",
        "Twilio charges for each 160 characters or fewer. A sender's number can be forged: read docs/platforms/sms.md.",
    ),
    abilities=("files", "catch_up", "standalone"),
    limits=Limits(text=1600, unit="utf16", upload_bytes=5_000_000, per_second=1, messages_per_hour=60),
    chat_pattern=r"\+?\d[\d ().-]*",
    hint="This is SMS, which is paid for by length: answer in a few plain sentences, without emoji.",
    answers_strangers=False,
    forgeable=True,
    user_id=phone_digits,
    replayable=True,
    tested_against="A fake that Twilio's SDK also talks to and signs for",
)
