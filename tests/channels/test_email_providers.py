"""What some mail providers do, and Dovecot does not."""

import asyncio

import pytest
from aiosmtpd.smtp import SMTP, AuthResult

from famulus.channels.email import MANIFEST, servers
from famulus.core.channel import ChannelError, Post
from famulus.core.people import Address
from tests.channels.bare import bare_channel

pytestmark = pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")


def use_server(setup, server):
    setup.env |= {"EMAIL_ADDRESS": "bot@example.com", "EMAIL_PASSWORD": "secret", "EMAIL_AUTHSERV_ID": "example.com"}
    for protocol in ("IMAP", "SMTP"):
        host, port = server.sockets[0].getsockname()
        setup.env |= {f"EMAIL_{protocol}_HOST": host, f"EMAIL_{protocol}_PORT": str(port)}


@pytest.mark.parametrize("id", ["required", "refused", "unknown"])
async def test_the_inbox_opens_whatever_the_server_makes_of_id(setup, id):
    """NetEase requires it."""
    heard = []

    async def imap(reader, writer):
        writer.write(b"* OK ready\r\n")
        async for line in reader:
            tag, command, *_ = line.decode().split()
            heard.append(command)
            answer = f"{tag} OK done"
            match command:
                case "CAPABILITY":
                    answer = f"* CAPABILITY IMAP4rev1{' ID' * (id != 'unknown')}\r\n{answer}"
                case "ID":
                    answer = f'* ID ("name" "Coremail Imap")\r\n{answer}' if id == "required" else f"{tag} BAD no"
                case "EXAMINE" if id == "required" and "ID" not in heard:
                    answer = f"{tag} NO EXAMINE Unsafe Login"
                case "EXAMINE":
                    answer = f"* 0 EXISTS\r\n* OK [UIDVALIDITY 7] valid\r\n{tag} OK [READ-ONLY] done"
            writer.write(f"{answer}\r\n".encode())
        writer.close()

    async with await asyncio.start_server(imap, "127.0.0.1", 0) as server:
        use_server(setup, server)
        async with bare_channel(setup, MANIFEST) as email, servers.mailbox(email.spec) as inbox:
            assert inbox.validity == 7
    assert ("ID" in heard) == (id != "unknown")


async def test_gmails_daily_limit_is_no_refusal_for_good(setup):
    class Gmail:
        async def handle_DATA(self, *_):
            return "550 5.4.5 Daily user sending limit exceeded."

    def smtp():
        return SMTP(Gmail(), hostname="mx", authenticator=lambda *_: AuthResult(success=True), auth_require_tls=False)

    async with await asyncio.get_running_loop().create_server(smtp, "127.0.0.1", 0) as server:
        use_server(setup, server)
        async with bare_channel(setup, MANIFEST) as email:
            with pytest.raises(ChannelError, match="Daily user sending limit") as raised:
                await email.send(Post(Address("email", "ann@example.org"), "Hi", "Hi", key="a" * 32))
    assert raised.value.fault == "quota"
