"""What admission keeps, drops and disarms."""

import time

import pytest
from msgspec.structs import replace

from famulus.channels import email, notes, telegram
from famulus.channels.telegram import channel
from famulus.chat.access import Access
from famulus.core.channel import Incoming
from famulus.core.errors import StorageError
from famulus.core.people import Address
from famulus.features.retention.sweeping import sweep
from famulus.gateway.admission import Admission
from famulus.journal.arrivals import Arrivals

ANN = "ann@example.org"


class Quiet:
    async def send(self, post):
        return ""


@pytest.fixture
def setup(setup):
    setup.env |= {"EMAIL_ALLOWED_USERS": f"{ANN}, o'brien@example.org", "TELEGRAM_ALLOWED_USERS": "1"}
    return setup


async def kept(engine, platform, chat):
    return [arrival.message for arrival in await Arrivals(engine.journal.db).waiting(Address(platform, chat))]


async def test_failed_saves_and_repeats_do_not_count_as_a_loop(engine, monkeypatch):
    async def full(*_, handled):
        raise StorageError("The disk is full.")

    admission = Admission(engine, replace(email.MANIFEST, limits=replace(email.MANIFEST.limits, messages_per_hour=2)))
    with monkeypatch.context() as broken:
        broken.setattr(Arrivals, "add", full)
        for _ in range(3):
            with pytest.raises(StorageError):
                await admission.receive(Quiet(), [Incoming("a", ANN, ANN, "hi")])
    for id in "aaabc":
        await admission.receive(Quiet(), [Incoming(id, ANN, ANN, "hi")])
    assert [message.id for message in await kept(engine, "email", ANN)] == ["a", "b"]


async def test_a_signed_message_cannot_be_replayed_months_later(engine):
    arrivals, message = Arrivals(engine.journal.db), Incoming("a", "1", "1", "pay the invoice")
    for platform in ("email", "telegram"):
        await arrivals.add(platform, [message])
        await arrivals.finish(await arrivals.waiting(Address(platform, "1")))
    await sweep(engine, time.time() + 100 * 86400)
    assert await arrivals.has("email", message) and not await arrivals.has("telegram", message)


async def test_a_new_telegram_bot_counts_its_messages_afresh(engine):
    update = {"message": {"message_id": 1, "from": {"id": 1}, "chat": {"id": 1, "type": "private"}, "text": "hi"}}
    for bot in (7, 8, 8):
        await Admission(engine, telegram.MANIFEST).receive(Quiet(), [channel.read(update, channel.Bot(bot, "bot"))])
    assert len(await kept(engine, "telegram", "1")) == 2


async def test_an_allowlist_entry_is_not_cut_at_an_apostrophe(engine):
    users = ("o'brien@example.org", "brien@example.org")
    assert [await Access(engine, email.MANIFEST).admits(Incoming("", "", user)) for user in users] == [True, False]


@pytest.mark.parametrize(("allowed", "heard"), [(None, {"1", "-5", "-6"}), ([-5], {"1", "-5"}), ([], {"1"})])
async def test_only_the_allowed_groups_are_heard(setup, engine, allowed, heard):
    await setup.apply(engine, platforms={"telegram": {"allowed_chats": allowed}})
    messages = [Incoming(f"m{chat}", chat, "1", "/status", direct=chat == "1") for chat in ("1", "-5", "-6")]
    assert {to.chat for to in await Admission(engine, telegram.MANIFEST).receive(Quiet(), messages)} == heard
    assert await Admission(engine, telegram.MANIFEST).receive(
        Quiet(), [Incoming("b", "1", "1", direct=False, button="a")]
    )


async def test_a_request_that_an_edit_made_is_not_taken_again_from_history(engine):
    admission, message = Admission(engine, telegram.MANIFEST), Incoming("5", "1", "1", "Pay the bill")
    await admission.receive(Quiet(), [notes.edit_of(message, "100")])
    await admission.receive(Quiet(), [replace(message, edited="100")])
    assert [each.id for each in await kept(engine, "telegram", "1")] == ["5-edit-100"]
