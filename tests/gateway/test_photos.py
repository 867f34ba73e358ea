from tests.files.test_photos import HEIC
from tests.gateway.chatting import ask


async def test_an_iphones_photo_is_shown_under_its_own_name(gateway, telegram, model):
    model.script("ok")
    await ask(telegram, "Which colour?", document=telegram.file(HEIC, file_name="IMG_1.HEIC", mime_type="image/heic"))
    text, image = model.requests[0]["messages"][-1]["content"]
    assert "Attached: IMG_1.HEIC" in text["text"] and image["image_url"]["url"].startswith("data:image/jpeg")
