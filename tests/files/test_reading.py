import gzip
import os
import re
import sys
from pathlib import Path

import pytest

from famulus.core.errors import BadInput
from famulus.engine.clipping import save
from famulus.features.memory import traces
from famulus.features.memory.files import Document
from famulus.features.memory.hooks import Words
from famulus.features.skills.files import read_files
from famulus.support.text import decode, unix_lines

GUESS = "\n[In cp1252, a guess. If letters look wrong, give encoding=utf-8, cp1252 or another]"


async def test_encodings_and_line_ends(call, put):
    for encoding, end in [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\n"), ("utf-8", "\r")]:
        put({"a": f"café au lait{end}two{end}".encode(encoding)})
        note = {"utf-16": "\n[In utf-16-le]", "cp1252": GUESS}.get(encoding, "")
        assert (await call("read_file", path="a")).text == f"1|café au lait\n2|two{note}"


async def test_a_log_with_a_nul_is_read_once_its_encoding_is_given(call, put):
    put({"log": "the first line\0\nthe second line\n"})
    assert "give encoding if it is text" in (await call("read_file", path="log")).text
    assert (await call("read_file", path="log", encoding="utf-8")).text == "1|the first line␀\n2|the second line"


async def test_paging(call, put):
    put({"a": "".join(f"line {number}\n" for number in range(1, 11)), "empty": ""})
    text = (await call("read_file", path="a", offset=3, limit=2)).text
    assert text == "3|line 3\n4|line 4\n[Lines 3-4 of 10. Read on with offset=5]"
    assert (await call("read_file", path="a", offset=10)).text == "10|line 10"
    assert "only 10 lines" in (await call("read_file", path="a", offset=11)).text
    assert (await call("read_file", path="empty")).text == "empty is empty."


async def test_a_huge_file_is_paged(call, put):
    put({"log": "".join(f"行 {number}\r\n" for number in range(1, 800_001))})
    first = (await call("read_file", path="log")).text
    assert len(first.encode()) < 50_000
    assert "Read on with offset" in first
    assert (await call("read_file", path="log", offset=800_000)).text == "800000|行 800000"


async def test_a_saved_output_of_one_long_line_can_be_read_whole_and_searched(call, session):
    line = "".join(f"é{number}," for number in range(20_000))
    path = await save(session, "output", line)
    pieces, column = [], 1
    while column:
        text = (await call("read_file", path=path, column=column)).text
        match = re.fullmatch(r"1\|(\S*)(?: \[.* column=(\d+)\])?", text)
        pieces.append(match[1])
        column = int(match[2] or 0)
    assert "".join(pieces) == line
    found = (await call("search_files", pattern="é15000,", path=path)).text
    column, excerpt = re.search(r"column (\d+): (.*)", found).groups()
    assert "é15000," in excerpt
    assert line[int(column) - 1 :].startswith(excerpt)


async def test_an_archive_is_described(call, put, work):
    put({"a.tar.gz": gzip.compress(os.urandom(400_000))})
    assert (await call("read_file", path="a.tar.gz")).text.startswith(
        f"{work}/a.tar.gz is a binary file (gzip, 400 KB)"
    )


async def test_missing_files_folders_and_pipes(call, put, work):
    put({"docs/README.md": ""})
    result = await call("read_file", path="docs/readme.txt")
    assert result.is_error
    assert "Did you mean docs/README.md?" in result.text
    assert "Did you mean docs/?" in (await call("read_file", path="doc/other.md")).text
    assert "Did you mean docs/README.md?" in (await call("read_file", path="/home/nobody/README.md")).text
    assert "README.md" in (await call("read_file", path="docs")).text
    os.mkfifo(work / "pipe")
    assert (await call("read_file", path="pipe")).is_error


async def test_images(call, work):
    pillow = pytest.importorskip("PIL.Image", reason="needs the documents extra")
    pillow.new("RGB", (4, 4)).save(work / "small.jpg", "PNG")
    [small] = (await call("read_file", path="small.jpg")).attachments
    assert (small.media_type, Path(small.path).read_bytes()) == ("image/png", (work / "small.jpg").read_bytes())
    pillow.new("RGB", (9000, 9)).save(work / "wide.png")
    [wide] = (await call("read_file", path="wide.png")).attachments
    assert pillow.open(wide.path).size == (8000, 8)
    (work / "cut.png").write_bytes((work / "wide.png").read_bytes()[:60])
    assert "damaged" in (await call("read_file", path="cut.png")).text


@pytest.mark.parametrize(
    ("line", "encoding"),
    [("Tea;£5", "cp1252"), ("Müller;Köln", "cp1252"), ("Małgorzata;Łódź", "cp1250"), ("Ayşe;İzmir", "cp1254")],
)
@pytest.mark.skipif(sys.version_info >= (3, 15), reason="chardet needs more text")
async def test_a_code_page_is_guessed_and_named(call, put, line, encoding):
    put({"a.csv": f"{line}\r\n".encode(encoding)})
    assert (await call("read_file", path="a.csv")).text.startswith(f"1|{line}\n[In {encoding}, a guess.")


async def test_a_named_encoding_holds_for_edits(call, put, work):
    put({"a": "Größe\n".encode("cp850")})
    assert (await call("read_file", path="a", encoding="cp850")).text == "1|Größe\n[In cp850]"
    await call("write_file", path="a", content="Maß\n", append=True)
    assert (work / "a").read_bytes() == "Größe\nMaß\n".encode("cp850")
    put({"a": "Größe\n"})
    assert (await call("read_file", path="a")).text == "1|Größe"
    for wrong in ("klingon", "hex"):
        assert "is not an encoding" in (await call("read_file", path="a", encoding=wrong)).text


async def test_a_stray_byte_has_the_guess_named_and_survives_edits(call, put, work):
    put({"a": (before := "Café “naïve” ".encode() + b"\x80 old\n")})
    assert "a guess. If letters look wrong, give encoding=utf-8" in (await call("read_file", path="a")).text
    await call("patch", path="a", old_string="old", new_string="new")
    text = (await call("read_file", path="a", encoding="utf-8")).text
    assert text.startswith("1|Café “naïve” \ufffd new\n[In utf-8. \ufffd stands")
    await call("write_file", path="a", content="été\n", append=True)
    assert (work / "a").read_bytes() == before.replace(b"old", b"new") + "été\n".encode()
    missed = await call("patch", path="a", old_string="Café naïve x new", new_string="y")
    assert missed.is_error and missed.text.encode()


async def test_a_character_with_two_codes_keeps_its_own(call, put, work):
    put({"a": (name := b"\xfb\xfc" + "橋さん、こんにちは。\n".encode("cp932")) + b"old\n"})
    await call("patch", path="a", old_string="old", new_string="new")
    assert (work / "a").read_bytes() == name + b"new\n"


def test_lines_that_a_wrong_guess_cannot_read_keep_their_bytes():
    decoded = decode(before := "A “café”\r\n".encode() + b"\x80\r\nold\r\n", western=True)
    assert "\ufffd" in decoded.text
    assert decoded.rewritten(unix_lines(decoded.text).replace("old", "new")) == before.replace(b"old", b"new")
    with pytest.raises(BadInput, match="Save it as UTF-8"):
        decoded.rewritten(decoded.text + "茶")


def test_the_start_of_a_file_may_end_within_a_character():
    assert decode(("é" * 5000).encode()[:-1]).text.startswith("éé")
    assert decode("Likes café".encode("cp1252")).text == "Likes café"


async def test_a_stray_byte_does_not_keep_words_from_being_forgotten(tmp_path):
    (path := tmp_path / "notes.txt").write_bytes("Ask Müller\nZürich\n".encode() + b"\x80\n")
    [trace] = await traces.in_files([path], Words("Müller", "[gone]"))
    await trace.remove()
    assert path.read_bytes() == "[gone]\nZürich\n".encode() + b"\x80\n"


def test_a_stray_byte_in_memory(tmp_path):
    (path := tmp_path / "MEMORY.md").write_bytes(before := "Likes café\n§\nIn Zürich\n§\nOwes 5".encode() + b"\x80")
    memory = Document.read(path)
    assert memory.entries == ["Likes café", "In Zürich", "Owes 5\ufffd"]
    memory.save([*memory.entries, "Née Roy"])
    assert path.read_bytes() == before + "\n§\nNée Roy".encode()


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        ("Screenshot 9.15.02\u202fAM.txt", "Screenshot 9.15.02 AM.txt"),
        ("Mu\u0308ller/Ida’s – list.txt", "Müller/Ida's - list.txt"),
        ("\u200eChat\xa01.txt", "Chat 1.txt"),
    ],
)
async def test_a_name_that_looks_the_same(call, put, work, stored, typed):
    put({stored: "one\n"})
    assert (await call("read_file", path=typed)).text == "1|one"
    await call("write_file", path=typed, content="two\n", append=True)
    assert [path.read_text() for path in work.rglob("*.txt")] == ["one\ntwo\n"]


async def test_of_two_names_that_look_the_same_neither_is_chosen(call, put):
    put({"a\u202fb": "one", "a\xa0b": "two"})
    assert (await call("read_file", path="a b")).is_error


def test_a_skill_file_in_capitals(tmp_path):
    (tmp_path / "SKILL.MD").write_text("Boil it.")
    assert read_files(tmp_path) == {"SKILL.md": b"Boil it."}
