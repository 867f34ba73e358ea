import asyncio
from contextlib import closing

import pytest

from famulus.safety.grants import Grants, grant_of
from tests.accounts.world import Diary, Post
from tests.channels.servers import PASSWORD, dovecot, radicale
from tests.gateway.conftest import telegram  # noqa: F401

USUAL = """
    auth_mechanisms = plain xoauth2
    mail_fsync = never
    namespace inbox {
      inbox = yes
      mailbox "Entw\u00fcrfe und Ideen" {
        auto = create
        special_use = \\Drafts
      }
    }
"""
OLD = """
    imap_capability = IMAP4rev1 NAMESPACE
    mail_fsync = never
    namespace inbox {
      inbox = yes
      prefix = INBOX.
    }
"""


@pytest.fixture(scope="session")
def usual_server():
    with dovecot(USUAL) as running:
        yield running


@pytest.fixture(scope="session")
def old_server():
    """No MOVE, UIDPLUS, SORT, IDLE or special-use folders, and every folder is under the inbox."""
    with dovecot(OLD) as running:
        yield running


@pytest.fixture
def mail_server(request):
    return request.getfixturevalue(getattr(request, "param", "usual_server"))


@pytest.fixture
async def post(mail_server, setup):
    """Name it before `engine`."""
    post = Post(mail_server)
    async with await asyncio.get_running_loop().create_server(post.smtp, "127.0.0.1", 0) as smtp:
        post.urls = {
            "imap": f"imap://127.0.0.1:{post.port}",
            "smtp": f"smtp://127.0.0.1:{smtp.sockets[0].getsockname()[1]}",
        }
        setup.configure(accounts={"post": {"address": "ann@example.org", "user": post.user, **post.urls}})
        setup.env["ACCOUNT_POST_PASSWORD"] = PASSWORD
        yield post


@pytest.fixture(scope="session")
def dav_server():
    with radicale(PASSWORD) as origin:
        yield origin


@pytest.fixture
def diary(dav_server, setup):
    """Name it before `engine`. She lives in Berlin."""
    diary = Diary(dav_server)
    account = {"address": "ann@example.org", "user": diary.user, "calendar": dav_server, "contacts": dav_server}
    setup.configure(accounts={"diary": account}, timezone="Europe/Berlin")
    setup.env["ACCOUNT_DIARY_PASSWORD"] = PASSWORD
    with closing(diary.http):
        yield diary


@pytest.fixture
def allow(engine):
    async def give(kind, *subjects):
        for subject in subjects:
            await Grants(engine.journal).add(grant_of(kind, subject, "owner"))

    return give


@pytest.fixture
async def call(session, allow):
    """Calls a tool that may make its changes, with nobody there to ask. With `fails`, it returns the error."""
    await allow("tool", "mail", "calendar", "contacts")

    async def run(tool, action, *, fails=False, **arguments):
        result = await session.call(tool, {"action": action, **arguments})
        assert result.is_error == fails, result.text
        return result.text

    return run
