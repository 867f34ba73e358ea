"""Mail as real programs, and broken ones, write it."""

import random
from datetime import date

import pytest

from famulus.core.errors import BadInput
from famulus.features.mail import query
from famulus.features.mail.content import Letter
from tests.accounts.world import letter


@pytest.mark.parametrize(
    ("header", "subject"),
    [
        (b"=?iso-8859-1?q?Gr=FC=DFe?= aus =?UTF-8?B?S8O2bG4=?=", "Grüße aus Köln"),
        (b"=?utf-8?q?Gr=C3?=\r\n =?utf-8?q?=BC=C3=9Fe?=", "Grüße"),
        ("Grüße =?utf-8?q?K=C3=B6ln?=".encode(), "Grüße Köln"),
        ("Grüße".encode("cp1252"), "Grüße"),
        (b"=?gb2312?B?xOO6ww==?=", "你好"),
        (b"=?iso-2022-jp?B?GyRCJDMkcyRLJEEkTxsoQg==?=", "こんにちは"),
        (b"=?no-such?q?plain?=", "plain"),
        (b"=?utf-8?q?one=0D=0AFrom:_boss?=", "one From: boss"),
    ],
)
def test_subjects(header, subject):
    data = b"Content-Type: text/plain; charset=iso-8859-1\r\nSubject: " + header + b"\r\n\r\n"
    assert Letter(data).header("Subject") == subject


@pytest.mark.parametrize(
    "parameter",
    [
        b"name*0*=iso-8859-1''Gr%F6; name*1*=%DFe.pdf",
        b'name="=?utf-8?q?Gr=C3=B6=C3=9Fe.pdf?="',
        'name="Größe.pdf"'.encode(),
    ],
)
def test_file_names(parameter):
    assert Letter(b"Content-Type: application/pdf; " + parameter + b"\r\n\r\nx").files[0].name == "Größe.pdf"


def test_a_name_cannot_pass_for_an_address():
    assert Letter(b'From: "Boss <boss@example.org>" <eve@example.net>\r\n\r\n').sender == (
        "Boss boss@example.org <eve@example.net>"
    )


def test_html_is_read_where_it_is_all_there_is_or_the_plain_text_is_a_stub():
    page = "<style>p {}</style><p>Total: <b>5&nbsp;€</b></p><a href='https://example.com/pay'>Pay</a>"
    only, stub, full = letter("A"), letter("B", "Please turn on HTML."), letter("C", "Plain words. " * 30)
    only.set_content(page, subtype="html", charset="cp1252")
    for mail in (stub, full):
        mail.add_alternative(page, subtype="html")
    for mail in (only, stub):
        text = Letter(mail.as_bytes()).text
        assert "€" in text and "https://example.com/pay" in text and "{}" not in text and "turn on" not in text
    assert Letter(full.as_bytes()).text == ("Plain words. " * 30).strip()


def test_text_between_attachments_and_a_mail_within_a_mail():
    mail = letter("A", "Above.")
    mail.add_attachment(b"\x89PNG", "image", "png", filename="Größe.png", disposition="inline")
    mail.add_attachment("Below.", disposition="inline")
    mail.add_attachment(letter("Inner", "Inside."))
    read = Letter(mail.as_bytes())
    assert read.text == "Above.\n\nBelow."
    assert [file.name for file in read.files] == ["Größe.png", "mail.eml"] and b"Inside." in read.files[1].data


@pytest.mark.slow
def test_a_damaged_mail_never_stops_a_listing():
    mail, chance = letter("Grüße", "Schön", "Jörg <j@example.net>"), random.Random(1)
    mail.add_alternative("<p>Schön</p>", subtype="html")
    mail.add_attachment(b"\0\1", "application", "pdf", filename="Größe.pdf")
    mail.add_attachment(letter("Inner"))
    nested = b"".join(b"Content-Type: multipart/mixed; boundary=%d\r\n\r\n--%d\r\n" % (n, n) for n in range(1100))
    samples = [nested, b"From: " + b"(" * 5000 + b"\r\n\r\n"]
    parameters = (b"name*=x'y'%ff; name*0=a", b"boundary*=a; boundary*0=b", b"name*=idna''%ff", b"name*=\0''a")
    parameters += (b"name*=unicode_escape''%5Cud800", b"name*" + b"9" * 5000 + b"=x", b'a="' + b";" * 10**6)
    samples += [b"Content-Type: multipart/mixed; " + each + b"\r\n\r\nx" for each in parameters]
    samples += [b"Content-Type: a/b; " + each + b"\r\n\r\nx" for each in parameters]
    samples.append(nested.replace(b"mixed", b"alternative")[:1800])
    for _ in range(400):
        samples.append(data := bytearray(mail.as_bytes()[: chance.randrange(200, 2000)]))
        for _ in range(8):
            data[chance.randrange(len(data))] = chance.choice(b'\xff\0\r\n"=?*;:<(%')
    for data in samples:
        read = Letter(bytes(data))
        shown = f"{read.sender} {read.header('Subject')} {[file.name for file in read.files]}"
        assert "\n" not in shown and (shown + read.text).encode()


@pytest.mark.parametrize(
    ("text", "criteria"),
    [
        ("a OR -b OR c d", ["OR", "OR", "TEXT", "a", "NOT", "TEXT", "b", "TEXT", "c", "TEXT", "d"]),
        ('From:"Priya Nair" newer_than:1w', ["FROM", "Priya Nair", "SINCE", date(2031, 1, 1)]),
        ("https://example.com/a 10:30", ["TEXT", "https://example.com/a", "TEXT", "10:30"]),
        ('"x\0\r\nA1 EXPUNGE" a{5}', ["TEXT", "x  A1 EXPUNGE", "TEXT", "5}"]),
    ],
)
def test_queries(text, criteria):
    assert query.parse(text, date(2031, 1, 8)).criteria == criteria


@pytest.mark.parametrize("text", ["from:(a OR b)", "from: priya", "after:1/2/2031", "-in:inbox", "is:big", "a" * 2000])
def test_a_query_that_would_be_misread_is_refused(text):
    with pytest.raises(BadInput):
        query.parse(text, date(2031, 1, 8))
