import io

import pytest

from famulus.core.entries import Input
from famulus.core.messages import AssistantMessage, Attachment, UserMessage
from famulus.models.history import prepare
from famulus.models.provider import Provider, Route
from famulus.support import images

Image = pytest.importorskip("PIL.Image", reason="needs the documents extra")
ROUTE = Route("custom", Provider("Fake"), "m", "http://127.0.0.1", "chat_completions")
# 64 by 32 red pixels
HEIC = bytes.fromhex(
    "0000001c6674797068656963000000006d696631686569636d6961660000017d6d657461000000000000002168646c720000000000000000"
    "706963740000000000000000000000000000000022696c6f63000000004440000100010000000001a10001000000000000001e0000002369"
    "696e6600000000000100000015696e6665020000000001000068766331000000000e7069746d000000000001000000fd69707270000000dd"
    "6970636f00000076687663430103700000009000000000001ef000fcfdf8f800000f03600001001840010c01ffff03700000030090000003"
    "000003001eba0240610001002a42010103700000030090000003000003001ea020810596eae4a6b9b8086830200000030320000003002162"
    "000100064401c173c08900000013636f6c726e636c780001000d000680000000146973706500000000000000400000004000000028636c61"
    "70000000400000000100000020000000010000000000000002ffffffe000000002000000107069786900000000030808080000001869706d"
    "6100000000000000010001058102030584000000266d6461740000001a2801af1380f810e1a7fffc4d28fffa75cf0fd3cc7bf3a290cf80"
)


async def test_a_heic_photo_reaches_the_model_as_jpeg(session, model, work):
    (work / "IMG_1.HEIC").write_bytes(HEIC)
    model.script("Red.")
    await session.run(Input("Which colour?", attachments=(Attachment(str(work / "IMG_1.HEIC")),)))
    text, image = model.requests[0]["messages"][-1]["content"]
    assert f"at {work}/IMG_1.HEIC" in text["text"] and image["image_url"]["url"].startswith("data:image/jpeg")


def test_a_photo_is_scaled_and_turned_upright():
    (exif := Image.Exif())[274] = 6
    Image.new("L", (4000, 3000)).save(file := io.BytesIO(), "JPEG", exif=exif)
    assert Image.open(io.BytesIO(images.fit_for_model("a", file.getvalue())[0])).size == (1500, 2000)


def shown(messages):
    return [a.path for each in prepare(messages, ROUTE) if isinstance(each, UserMessage) for a in each.attachments]


def test_only_the_latest_photos_ride_along():
    history = []
    for number in range(9):
        history += [UserMessage("Look", (Attachment(str(number), "image/png"),)), AssistantMessage("Nice")]
    assert shown(history[:14]) == list("0123456") and shown(history) == list("45678")
    assert "The image 0 is not shown: it is old" in prepare(history, ROUTE)[0].text
    album = UserMessage("These", tuple(Attachment(f"a{number}", "image/png") for number in range(10)))
    assert len(shown([*history, album, AssistantMessage("Looking")])) >= 10
