from tests.helpers import said


async def test_instructions_that_were_blanked_leave_the_prompt(setup, engine, model):
    model.always("Hello.")
    for content, is_shown in (("Use tabs.\n", True), ("\n", False)):
        (setup.workspace / "AGENTS.md").write_text(content)
        await (await engine.new_session()).run("Hello.")
        assert ("Use tabs." in said(model.requests[-1], "system")) == is_shown
