"""The Access page."""

from famulus.core.errors import Refused
from famulus.safety.grants import Grants, grant_of


async def test_all_that_was_granted_is_shown_and_can_be_revoked(owner, engine, setup):
    await Grants(engine.journal).add(folder := grant_of("folder", "/srv/<b>notes", "owner"))
    await owner.do("access/secret", name="API_THING", hosts="api.test, other.test:8443", value="open sesame")
    page = (await owner.get("/access")).text
    assert all(text in page for text in ("/srv/&lt;b&gt;notes", "API_THING", "other.test:8443", str(setup.workspace)))
    assert "sesame" not in page and "open sesame" in (setup.home / ".env").read_text()
    await owner.do("access/revoke", id=folder.id)
    assert [grant.kind for grant in await Grants(engine.journal).all()] == ["secret", "secret"]


async def test_looking_starts_no_back_end_and_needs_none(owner, engine, setup, monkeypatch):
    async def no_host(*_):
        raise Refused("No sandbox works here.")

    monkeypatch.setattr(engine, "host", no_host)
    assert "No sandbox works here." in (await owner.get("/access")).raise_for_status().text
    await setup.apply(engine, terminal={"backend": "modal"})
    assert "Commands run on the modal back end" in (await owner.get("/access")).text
