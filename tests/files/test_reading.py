import datetime
import gzip
import os
import re
from pathlib import Path

import pytest

from famulus.engine.clipping import save


async def test_encodings_and_line_ends(call, put):
    for encoding, end in [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\n"), ("utf-8", "\r")]:
        put({"a": f"café au lait{end}two{end}".encode(encoding)})
        note = {"utf-16": "\n[In utf-16-le]", "cp1252": "\n[In cp1252]"}.get(encoding, "")
        assert (await call("read_file", path="a")).text == f"1|café au lait\n2|two{note}"


async def test_a_stray_nul_does_not_hide_a_log(call, put):
    put({"log": "the first line\0\nthe second line\n"})
    assert (await call("read_file", path="log")).text == "1|the first line␀\n2|the second line"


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


async def test_word(call, work):
    docx = pytest.importorskip("docx", reason="needs the documents extra")
    document = docx.Document()
    document.add_heading("Lease", 2)
    document.add_table(1, 2).rows[0].cells[1].text = "900 €"
    paragraph = document.add_paragraph("Signed ")
    inserted = docx.oxml.OxmlElement("w:ins")
    inserted.append(paragraph.add_run("today")._r)
    paragraph._p.append(inserted)
    document.save(work / "a.docx")
    assert (await call("read_file", path="a.docx")).text == "1|## Lease\n2| | 900 €\n3|Signed today"


async def test_excel(call, work):
    book = pytest.importorskip("openpyxl", reason="needs the documents extra").Workbook()
    book.active["A3"], book.active["C3"] = datetime.date(2024, 2, 1), "=1+1"
    book.create_sheet("Costs").append(["tea", 2.5])
    book.save(work / "a.xlsx")
    text = (await call("read_file", path="a.xlsx")).text
    assert text == "1|## Sheet Sheet\n2|row 3: 2024-02-01 |  | =1+1\n3|## Sheet Costs\n4|row 1: tea | 2.5"


PDF = b"""%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R
/Resources<</Font<</F <</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj
4 0 obj <</Length 31>> stream
BT /F 9 Tf (Total is 42) Tj ET
endstream endobj
trailer <</Root 1 0 R>>
startxref
1
%%EOF"""


async def test_pdf(call, put):
    pytest.importorskip("pypdf", reason="needs the documents extra")
    put({"a.pdf": PDF, "cut.pdf": PDF[:80]})
    assert (await call("read_file", path="a.pdf")).text == "1|## Page 1 of 1\n2|Total is 42"
    assert "cut.pdf is damaged" in (await call("read_file", path="cut.pdf")).text
