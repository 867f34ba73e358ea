"""The Access page."""

from famulus.safety.grants import Grants, grant_of


async def test_all_that_was_granted_is_shown_and_can_be_revoked(owner, engine, setup):
    await Grants(engine.journal).add(folder := grant_of("folder", "/srv/<b>notes", "owner"))
    await owner.do("access/secret", name="API_THING", hosts="api.test, other.test:8443", value="open sesame")
    page = (await owner.get("/access")).text
    assert all(text in page for text in ("/srv/&lt;b&gt;notes", "API_THING", "other.test:8443", str(setup.workspace)))
    assert "sesame" not in page and "open sesame" in (setup.home / ".env").read_text()
    await owner.do("access/revoke", id=folder.id)
    assert [grant.kind for grant in await Grants(engine.journal).all()] == ["secret", "secret"]
