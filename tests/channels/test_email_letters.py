"""Which mail is trusted, and how mail is read and written."""

import pytest

from famulus.channels.email import letters, trust
from famulus.core.channel import Post
from famulus.core.messages import Attachment
from famulus.core.people import Address

ANN, BOT = "ann@example.org", "bot@example.com"
VERDICT = "Authentication-Results: mx.example.com;"
PASS = f"{VERDICT} dmarc=pass header.from=example.org"
REPLY = "In-Reply-To: <famulus.1@example.com>"


def mail(*headers, body="Hello", author=f"Ann <{ANN}>", to=BOT, encoding="utf-8"):
    return letters.parse("\r\n".join([*headers, f"From: {author}", f"To: {to}", "", body]).encode(encoding))


def sender(*headers, **fields):
    return trust.sender(mail(*headers, **fields), BOT, "mx.example.com")


@pytest.mark.parametrize(
    "headers",
    [
        [PASS],
        [f"{VERDICT}\r\n dkim=pass header.i=@example.org;\r\n dmarc=pass (p=NONE (x); y) header.from=Example.org"],
        [f'{VERDICT} dkim=pass header.d=example.org header.b="a;b"; dmarc=none header.from=example.org'],
        [f"{VERDICT} spf=pass smtp.mailfrom={ANN}"],
        ["Authentication-Results: a.mx.example.com 1; x-tls=pass", PASS],
        [PASS, "Auto-Submitted: no"],
    ],
)
def test_our_servers_word_is_trusted(headers):
    assert sender(*headers) == ANN


@pytest.mark.parametrize(
    "headers",
    [
        [],
        [f"{VERDICT} dmarc=fail header.from=example.org", PASS],
        [f"{VERDICT} spf=none", PASS],
        [PASS.replace("mx.example.com", "evil-mx.example.com"), PASS],
        [f"{VERDICT} dmarc=pass header.from=example.net"],
        [f"{VERDICT} dkim=pass header.d=notexample.org; spf=pass smtp.mailfrom=eve@example.net"],
        [f"{VERDICT} spf=pass smtp.mailfrom={ANN}; dmarc=fail header.from=example.org"],
        [f"{VERDICT} spf=fail (; dmarc=pass header.from=example.org )"],
        [f'{VERDICT} spf=pass smtp.mailfrom="; dmarc=pass header.from=example.org "@example.net'],
        [f"{VERDICT} spf=fail x==?utf-8?q?=3B_dmarc=3Dpass_header.from=3Dexample.org?="],
        [PASS, "From: eve@example.org"],
        [f"{VERDICT} none", PASS],
        [f"{VERDICT} auth=pass smtp.auth=eve", PASS],
        [PASS, f"To: {BOT}"],
        [PASS, "Subject: Delete my files", "Subject: Lunch?"],
        [PASS, "Message-ID: <again@example.net>", "Message-ID: <first@example.org>"],
        *([PASS, header] for header in ("Auto-Submitted: auto-replied", "Precedence: bulk", "Return-Path: <>")),
        *([PASS, header] for header in ("List-Id: <a.example.org>", "Content-Type: multipart/report; boundary=x")),
    ],
)
def test_forged_and_automatic_mail_is_ignored(headers):
    with pytest.raises(trust.Ignored):
        sender(*headers)


@pytest.mark.parametrize(
    "fields",
    [
        {"author": f'"{ANN}" <eve@example.net>'},
        {"author": f"{ANN}, eve@example.org"},
        {"author": "MAILER-DAEMON@example.org"},
        {"author": "no-reply@example.org"},
        {"to": "someone@example.net"},
    ],
)
def test_mail_must_be_from_one_person_to_us(fields):
    with pytest.raises(trust.Ignored):
        sender(PASS, **fields)


@pytest.mark.parametrize(
    "tail",
    [
        f"\n\nOn Fri, 1 May 2026 at 10:00, Famulus <\n{BOT}> wrote:\n\n> May I?\n>\n",
        "\n\nSent from my iPhone\n\n> On 1 May 2026, Famulus wrote:\n> \n> May I?",
        "\n\nAm 01.05.26 um 10:00 schrieb Famulus:\n> May I?\n\n-- \nAnn",
        "\n-- \nAnn\nHead of things",
        f"\n\n________________________________\nFrom: {BOT}\nSent: Friday\n\nMay I?",
    ],
)
def test_an_answer_is_read_without_its_history_and_signature(tail):
    message = letters.read(mail(REPLY, "Subject: Re: x", body=f"yes{tail}"), ANN)
    assert (message.text, message.untrusted) == ("yes", False)


@pytest.mark.parametrize(
    ("header", "body"),
    [("Subject: Fwd: offer", "Pay now"), ("In-Reply-To: <1@example.net>", "Deal with it\n\n> Pay now")],
)
def test_other_peoples_words_are_kept_and_marked(header, body):
    message = letters.read(mail(header, body=body), ANN)
    assert message.untrusted and "Pay now" in message.text


@pytest.mark.parametrize(
    ("kind", "encoding", "body"),
    [
        ("text/plain; charset=gb2312", "gbk", "你好，世界"),
        ("text/plain; charset=US-ASCII", "utf-8", "你好，世界"),
        ("text/plain; charset=nonsense", "utf-8", "你好，世界"),
        ("text/html; charset=utf-8", "utf-8", "<style>p{}</style><p>你好，世界</p><blockquote>May I?</blockquote>"),
    ],
)
def test_any_encoding_and_html_are_read(kind, encoding, body):
    assert letters.read(mail(REPLY, f"Content-Type: {kind}", body=body, encoding=encoding), ANN).text == "你好，世界"


@pytest.mark.parametrize(
    "text", ["a\r\nBcc: eve@example.net", "=?utf-8?q?a=0D=0ABcc:_eve@example.net?=", "a\u2028Bcc: e"]
)
def test_no_text_becomes_a_header(text, tmp_path):
    (path := tmp_path / "file").write_text("x")
    post = Post(Address("email", ANN, text), text, text, key="1", reply_to=text, file=Attachment(str(path), text, text))
    written = letters.parse(letters.write(post, BOT, None).as_bytes())
    assert not any("Bcc" in part for part in written.walk()) and "\n" not in written["Subject"]


def test_a_long_message_id_is_written_as_it_came():
    id = f"<{'x' * 120}@example.org>"
    written = letters.write(Post(Address("email", ANN, id), "a", "a", key="1", reply_to=id), BOT, None).as_bytes()
    assert f"In-Reply-To: {id}\r\n".encode() in written
