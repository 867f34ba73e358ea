import asyncio

import httpx2
import pytest

from famulus.app.compose import open_engine
from famulus.channels.sms import MANIFEST
from famulus.channels.sms import channel as adapter
from famulus.chat.access import Access
from famulus.core.channel import ChannelError, Incoming, Post
from famulus.core.errors import StorageError
from famulus.core.messages import Attachment
from famulus.core.people import Address
from tests.channels.bare import bare_channel, configured, listening
from tests.channels.contract import ChannelContract, World
from tests.fakes.twilio import ACCOUNT, NUMBER, PLAIN_HTTP, TOKEN, FakeTwilio, signature
from tests.hosts.helpers import free_port

pytest.importorskip("twilio")

ADA = "+15550100001"
TO_ADA = Address("sms", ADA[1:])


class SmsWorld(World):
    manifest, user, stranger, bad_env = MANIFEST, ADA, "+15550100666", {"TWILIO_AUTH_TOKEN": "wrong"}
    env = {"TWILIO_ACCOUNT_SID": ACCOUNT, "TWILIO_AUTH_TOKEN": TOKEN, "TWILIO_PHONE_NUMBER": "+1 (555) 010-0000"}

    def __init__(self, fake):
        public = f"http://127.0.0.1:{(port := free_port())}"
        self.fake, self.settings, fake.webhook = fake, {"base_url": fake.origin}, f"{public}/sms"
        self.top_settings = {"gateway": {"callback_port": port, "callback_url": public}}

    async def say(self, text, *, user, group=False, mention=False, file=None):
        self.last = self.fake.arrive(text, user, file and file[1])
        await self.redeliver()

    async def seen(self, *, user, group=False):
        return [text["body"] for text in self.fake.sent(user)]

    async def files(self, *, user):
        return [self.fake.media[text["sid"]] for text in self.fake.sent(user) if int(text["num_media"])]

    async def redeliver(self):
        await asyncio.to_thread(self.fake.call_back, self.last)

    async def fail_next_send(self):
        self.fake.troubles.append(({"code": 20429, "message": "Too Many Requests"}, 429))


@pytest.fixture
def world():
    with FakeTwilio() as fake:
        yield SmsWorld(fake)
    assert not fake.violations


@pytest.fixture
def fake(setup, world):
    return configured(setup, world).fake


@pytest.mark.slow
class TestSms(ChannelContract):
    pass


async def test_a_webhook_counts_only_with_twilios_signature(setup, fake):
    setup.configure(gateway={"callback_url": "https://home.example"})
    form = {"MessageSid": "SM1", "From": ADA, "To": NUMBER, "Body": "größer & +1", "ToCity": ""}

    async def status(headers, **changes):
        return (await asyncio.to_thread(fake.call_back, form | changes, headers)).status_code

    async with listening(setup, MANIFEST) as inbox:
        good = signature("https://home.example/sms", form)
        assert await status(signature("https://home.example/sms", form, "other")) == 403
        assert await status(good, Body="changed") == await status({"Unsigned": "yes"}) == 403
        inbox.failure = StorageError("The disk is full.")
        assert await status(good) == 503 and not inbox.messages
        inbox.failure = None
        assert await status(good) == await status(signature("https://home.example:443/sms", form)) == 200
        assert [(message.user, message.text) for message in await inbox.take(1)] == [(ADA[1:], "größer & +1")]


async def test_without_a_public_address_it_reads_the_log_and_passes_each_text_once(setup, fake, monkeypatch):
    monkeypatch.setattr(adapter, "POLL_SECONDS", 0.01)
    setup.configure(gateway={"callback_url": ""})
    fake.page_size = 2
    fake.arrive("before the first start", ADA)
    fake.log[0]["date_sent"] = "Thu, 01 Jan 2026 00:00:00 +0000"
    async with listening(setup, MANIFEST) as inbox:
        for text, sender in (("one", ADA), ("a code", "BANK"), ("two", ADA)):
            fake.arrive(text, sender)
        assert [message.text for message in await inbox.take(2)] == ["one", "two"]
        inbox.messages.clear()
        fake.arrive("", ADA, b"picture")
        (picture,) = await inbox.take(1)
        assert [chunk async for chunk in inbox.channel.fetch(picture.media[0])] == [b"picture"]
        with pytest.raises(ChannelError, match="callback_url"):
            await inbox.channel.send(Post(TO_ADA, "", "", file=Attachment("a.png", "image/png")))


async def test_a_file_is_offered_only_for_a_while(setup, fake, monkeypatch):
    (path := setup.workspace / "a.png").write_bytes(b"picture")
    async with listening(setup, MANIFEST) as inbox, httpx2.AsyncClient(**PLAIN_HTTP) as client:
        fresh = inbox.channel._offer(Attachment(str(path), "image/png"))
        monkeypatch.setattr(adapter, "OFFER_SECONDS", -1)
        stale = inbox.channel._offer(Attachment(str(path), "image/png"))
        urls = (fresh, stale, fake.webhook, f"{fake.webhook}?file=guess")
        assert [(await client.get(url)).status_code for url in urls] == [200, 404, 404, 404]


async def test_a_foreign_number_and_a_refusal_are_named(setup, fake):
    setup.env["TWILIO_PHONE_NUMBER"] = "5550100000"
    fake.troubles.append(({"code": 21610, "message": "Attempt to send to unsubscribed recipient"}, 400))
    async with bare_channel(setup, MANIFEST) as channel:
        with pytest.raises(ChannelError, match="country code"):
            await channel.check()
        with pytest.raises(ChannelError, match=r"21610: .* unsubscribed recipient") as raised:
            await channel.send(Post(TO_ADA, "hi", "hi"))
    assert raised.value.fault == "rejected"


@pytest.mark.parametrize("listed", ["+1 (555) 010-0001, +44 20 7946 0000", "+15550100001 442079460000"])
async def test_numbers_may_be_written_as_people_write_them(setup, fake, listed):
    setup.env |= {"SMS_ALLOWED_USERS": listed, "SMS_HOME_CHANNEL": "+1 555 010 0001"}
    async with open_engine(setup.config()) as engine:
        access = Access(engine, MANIFEST)
        people = [await access.identify(Incoming("1", user, user)) for user in (ADA[1:], "442079460000", "555")]
    assert [person and person.role for person in people] == ["owner", "member", None]


@pytest.mark.slow
def test_twilios_sdk_agrees_with_the_fake(fake):
    from twilio.rest import Client

    client, fake.page_size = Client(ACCOUNT, TOKEN), 1
    client.api.base_url = fake.origin
    client.http_client.session.trust_env = False
    first, _ = fake.arrive("one", ADA, b"picture"), fake.arrive("two", ADA)
    assert client.messages.create(ADA, from_=NUMBER, body="hi").status == "queued"
    assert [(text.body, text.from_) for text in client.messages.list(to=NUMBER) if text.date_sent] == [
        ("two", ADA),
        ("one", ADA),
    ]
    assert client.messages(first["MessageSid"]).media.list()[0].content_type == "image/png"
    assert client.incoming_phone_numbers.list(phone_number=NUMBER)[0].capabilities["sms"]
