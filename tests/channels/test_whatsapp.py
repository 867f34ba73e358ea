import subprocess
import sys

import pytest

from famulus.channels.whatsapp import MANIFEST
from famulus.channels.whatsapp import channel as adapter
from famulus.core.channel import ChannelError, Post
from famulus.core.errors import StorageError
from famulus.core.messages import Attachment
from famulus.core.people import Address
from famulus.support.extras import is_installed
from famulus.support.posix.locks import is_locked
from tests.channels.bare import bare_channel, configured, listening
from tests.channels.contract import ChannelContract, World
from tests.channels.test_whatsapp_cloud import OPUS
from tests.fakes.whatsapp import GROUP, HIDDEN, PHONE, FakeWhatsApp, jid
from tests.helpers import eventually

pytestmark = pytest.mark.skipif(not is_installed("neonize"), reason="needs the whatsapp extra")

ADA = "15550100001"
TO_ADA = Address("whatsapp", ADA)


def extended(text, **context):
    return {"extendedTextMessage": {"text": text, "contextInfo": context}}


class WhatsAppWorld(World):
    manifest, user, stranger, bad_env = MANIFEST, ADA, "15550100666", {"WHATSAPP_ENABLED": "false"}

    def __init__(self, fake, setup):
        self.fake, self.linked = fake, setup.home / "whatsapp" / "linked"
        self.env = {"WHATSAPP_ENABLED": "true", **fake.environment(setup.home.parent / "site", setup.env["PYTHONPATH"])}
        self.linked.parent.mkdir()
        self.linked.write_text(f"+{PHONE}")

    async def say(self, text, *, user, group=False, mention=False, file=None):
        message = extended(f"@{HIDDEN} {text}", mentionedJID=[f"{HIDDEN}@lid"]) if mention else text
        if file:
            message = {
                "documentMessage": {"directPath": self.fake.store(file[1]), "fileName": file[0], "caption": text}
            }
        self.last = self.fake.say(message, sender=user, chat=GROUP * group)

    async def seen(self, *, user, group=False):
        return [message.get("conversation", "") for message in self.fake.sent[GROUP if group else user]]

    async def files(self, *, user):
        sent = [message["documentMessage"] for message in self.fake.sent[user] if "documentMessage" in message]
        return [self.fake.media[document["directPath"]] for document in sent]

    async def redeliver(self):
        self.fake.pending.append(self.last)

    async def fail_next_send(self):
        self.fake.troubles.append("websocket not connected")

    async def disconnect(self):
        self.fake.pending.append("crash")


@pytest.fixture
async def world(setup):
    with FakeWhatsApp() as fake:
        yield WhatsAppWorld(fake, setup)
        await eventually(lambda: not fake.online)  # no bridge outlives its gateway


@pytest.fixture
def fake(setup, world):
    return configured(setup, world).fake


@pytest.mark.slow
class TestWhatsApp(ChannelContract):
    @pytest.fixture(autouse=True)
    def _bridge_has_left(self, world):
        """What reaches a bridge in the instant of its gateway's death is lost, as the page on WhatsApp says."""
        say = world.say

        async def after_the_instant(text, **options):
            await eventually(lambda: not world.fake.online or is_locked(world.linked.parents[1] / "run/outbox.lock"))
            await say(text, **options)

        world.say = after_the_instant


async def test_who_wrote_it_and_whether_it_counts(setup, fake):
    fake.phones["702@lid"] = "15550100002"
    async with listening(setup, MANIFEST) as inbox:
        fake.say("to a friend", sender=PHONE, chat=ADA, IsFromMe=True)
        fake.say("a status", sender=ADA, chat="status@broadcast")
        fake.say({"reactionMessage": {"text": "👍"}}, sender=ADA)
        fake.say("to myself", sender=f"{HIDDEN}@lid", IsFromMe=True)
        fake.say("with a number", sender="701@lid", SenderAlt=jid(ADA))
        fake.say("with a known id", sender="702@lid")
        fake.say("posing as a number", sender=f"{ADA}@lid")
        fake.say(extended("/approve", isForwarded=True), sender=ADA, chat=GROUP)
        voice = {"audioMessage": {"directPath": "/gone", "mimetype": "audio/ogg; codecs=opus", "PTT": True}}
        fake.say(extended("what is this?", stanzaID="M0", quotedMessage=voice), sender=ADA)
        *people, forward, reply = await inbox.take(6)
        with pytest.raises(ChannelError) as raised:
            await anext(inbox.channel.fetch(reply.media[0]))
    assert [message.user for message in people] == [PHONE, ADA, "15550100002", f"{ADA}@lid"]
    assert all(message.chat == message.user and message.direct for message in people)
    assert forward.untrusted and not forward.direct and not forward.text.startswith("/")
    assert reply.reply_to == "M0" and reply.media[0].voice and raised.value.fault == "rejected"


@pytest.mark.slow
async def test_what_it_sends_and_what_it_keeps_through_a_full_disk(setup, fake, caplog):
    setup.env["OPENAI_API_KEY"] = "opens-nothing"
    (path := setup.workspace / "note.ogg").write_bytes(OPUS)
    async with listening(setup, MANIFEST) as inbox:
        await inbox.channel.send(Post(TO_ADA, f"@{ADA}", f"@{ADA}"))
        await inbox.channel.send(Post(TO_ADA, "", "", file=Attachment(str(path), "audio/ogg")))
        await inbox.channel.typing(TO_ADA)
        inbox.failure = StorageError("The disk is full.")
        fake.say("keep this", sender=ADA)
        await inbox.until(lambda: "not saved yet" in caplog.text)
        inbox.failure = None
        assert (await inbox.take(1))[0].text == "keep this"
    text, voice = fake.sent[ADA]
    assert text == {"conversation": f"@{ADA}"} and voice["audioMessage"].items() >= {"PTT": True, "seconds": 2}.items()
    assert fake.typing and "OPENAI_API_KEY" not in fake.connections[0]


@pytest.mark.slow
async def test_it_is_linked_by_qr_code_and_notices_being_unlinked(setup, world, fake, monkeypatch):
    monkeypatch.setattr(adapter, "SETTLING_SECONDS", 0)
    world.linked.unlink()
    fake.greeting, shown = [("code", "2@scan-me"), ("ConnectedEv", {})], []
    async with bare_channel(setup, MANIFEST) as channel:
        with pytest.raises(ChannelError, match="gateway setup whatsapp"):
            await channel.run(None)
        assert not fake.connections
        await channel.prepare(shown.append)
        assert "█" in shown[0] and await channel.check() == f"+{PHONE}"
        fake.greeting = [("LoggedOutEv", {})]
        with pytest.raises(ChannelError, match="No WhatsApp account is linked"):
            await channel.run(None)
        fake.greeting = [("error", "failed to dial")]
        with pytest.raises(ChannelError, match="No connection to WhatsApp: failed to dial"):
            await channel.prepare(shown.append)


@pytest.mark.slow
def test_the_real_core_loads(setup):
    """It is never told to connect."""
    script = "from famulus.channels.whatsapp.device import Device; print(Device(print)._client.connected)"
    done = subprocess.run([sys.executable, "-c", script], env=setup.env, cwd=setup.workspace, capture_output=True)
    assert done.stdout.strip() == b"False", done.stderr
