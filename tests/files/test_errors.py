"""Errors that do the next step's work."""


async def test_an_unread_file_is_shown_and_can_then_be_replaced(call, put, work):
    put({"a.txt": "old words"})
    refused = await call("write_file", path="a.txt", content="new")
    assert refused.is_error and "old words" in refused.text and (work / "a.txt").read_text() == "old words"
    assert not (await call("write_file", path="a.txt", content="new")).is_error


async def test_a_file_that_changes_after_it_was_shown_is_shown_again(call, put):
    put({"a.txt": "old words"})
    await call("write_file", path="a.txt", content="new")
    put({"a.txt": "the user's edit"})
    assert "the user's edit" in (await call("write_file", path="a.txt", content="new")).text


async def test_a_missing_file_names_what_there_is(call, put):
    put({"other.txt": "x"})
    text = (await call("read_file", path="minutes.txt")).text
    assert text == "minutes.txt does not exist. The current folder holds only: other.txt."


async def test_a_search_falls_back_on_case_and_names(call, put):
    put({"scans/a.txt": "Passport renewal"})
    assert (
        await call("search_files", pattern="passport")
    ).text == "Only in another case:\nscans/a.txt:1:Passport renewal"
    assert (await call("search_files", pattern="*.txt")).text.endswith("Only in names:\nscans/a.txt")


async def test_a_missing_program_names_its_versioned_twin(call, put, work):
    put({"bin/frob3": "#!/bin/sh\n"})
    (work / "bin/frob3").chmod(0o755)
    await call("terminal", command="export PATH=$PWD/bin:$PATH")
    assert "Here it is called frob3" in (await call("terminal", command="frob")).text


async def test_a_file_that_a_hook_keeps_from_being_read_is_not_shown(setup, engine, call, put):
    await setup.apply(engine, hooks={"pre_tool_call": [{"command": "exit 2", "matcher": "read_file"}]})
    put({"a.txt": "old words"})
    refused = await call("write_file", path="a.txt", content="new")
    assert refused.is_error and "old words" not in refused.text
