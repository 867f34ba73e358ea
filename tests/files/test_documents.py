import asyncio
import datetime
import gzip
import io
import os
import shutil
import struct
import subprocess
import zipfile
from email.message import EmailMessage
from pathlib import Path

import pytest

pytest.importorskip("anydoc", reason="needs the documents extra")

import openpyxl
import pypdf
from PIL import Image

from benchmarks.documents import share_kept, word_file, words_in_file
from famulus.core.entries import Input
from famulus.core.errors import BadInput, FamulusError
from famulus.support import documents, extras
from famulus.support.documents.formats import convert
from famulus.support.offload import offload
from tests.fakes.chat import Call


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(text):
    return f"<w:p>{run(text)}</w:p>"


def saved(save, **options):
    save(file := io.BytesIO(), **options)
    return file.getvalue()


def pdf(*words, extra=""):
    """One page, with each of `words` as x, y and text."""
    stream = " ".join(f"BT /F 10 Tf {x} {y} Td ({text}) Tj ET" for x, y, text in words)
    rough = f"""%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 400 400]/Contents 4 0 R {extra}
/Resources<</Font<</F <</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>>>>>>> endobj
4 0 obj <</Length {len(stream)}>> stream
{stream}
endstream endobj
trailer <</Root 1 0 R/Size 5>>
startxref
1
%%EOF"""
    return saved(pypdf.PdfWriter(clone_from=io.BytesIO(rough.encode("cp1252"))).write)


def scans(count):
    first, *rest = (Image.new("RGB", (40, 4), (number, 0, 0)) for number in range(count))
    return saved(first.save, format="PDF", save_all=True, append_images=rest)


def form_field(data):
    begin = f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{data}</w:ffData></w:fldChar></w:r>'
    code = "FORMCHECKBOX" if "checkBox" in data else "FORMDROPDOWN"
    return f'{begin}<w:r><w:instrText> {code} </w:instrText></w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>'


LEASE = word_file(
    f"""{paragraph("Open day")}
    <w:p><w:r><w:pict><v:shape type="#_x0000_t202" style="position:absolute;width:200pt;height:50pt">
    <v:textbox><w:txbxContent>{paragraph("Gate code 4471")}</w:txbxContent></v:textbox>
    </v:shape></w:pict></w:r></w:p>
    <w:p>{run("Up to 10")}<w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>6</w:t></w:r></w:p>
    <w:sdt><w:sdtContent>{paragraph("Tenant: Ida")}</w:sdtContent></w:sdt>
    <w:p>{run("Rent is ")}<w:del><w:r><w:delText>800</w:delText></w:r></w:del><w:ins>{run("900")}</w:ins>
    <w:r><w:footnoteReference w:id="2"/></w:r></w:p>
    <w:p><m:oMath><m:f><m:num><m:r><m:t>a</m:t></m:r></m:num><m:den><m:r><m:t>b</m:t></m:r></m:den></m:f></m:oMath></w:p>
    <w:sectPr><w:headerReference w:type="default" r:id="header"/></w:sectPr>""",
    footnotes=f'<w:footnote w:id="2">{paragraph("A fee of €5,000")}</w:footnote>',
    header=paragraph("Draft 3"),
    comments=f'<w:comment w:id="1" w:author="Ann">{paragraph("Too high")}</w:comment>',
)


async def test_word(call, put):
    put({"a.docx": LEASE})
    text = (await call("read_file", path="a.docx")).text
    for part in ("Gate code 4471", "Tenant: Ida", "Rent is 900[^1]", "[^1]: A fee of €5,000", r"\frac{a}{b}"):
        assert part in text
    assert "Header: Draft 3" in text and "Comment (Ann): Too high" in text


@pytest.mark.parametrize(
    ("xml", "right"),
    [
        (form_field('<w:checkBox><w:default w:val="0"/><w:checked/></w:checkBox>') + run(" Pets"), "☒ Pets"),
        (form_field('<w:checkBox><w:default w:val="0"/></w:checkBox>') + run(" Pets"), "☐ Pets"),
        (
            form_field('<w:ddList><w:result w:val="1"/><w:listEntry w:val="No"/><w:listEntry w:val="Yes"/></w:ddList>'),
            "Yes",
        ),
        (run("10") + '<w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>6</w:t></w:r>', "10⁶"),
        (f"<w:r><w:rPr><w:strike/></w:rPr><w:t>90</w:t></w:r>{run(' 50')}", "~~90~~ 50"),
        (f"{run('A')}<w:r><w:noBreakHyphen/></w:r>{run('1')}", "A-1"),
    ],
    ids=range(6),
)
def test_what_a_word_file_says_without_words(xml, right):
    assert convert("a.docx", word_file(f"<w:p>{xml}</w:p>")) == right


def test_excel():
    book = openpyxl.Workbook()
    cells = [(0.075, "0.0%"), (501, "00000"), (datetime.date(2024, 2, 1), "mm-dd-yy"), ("=1+1", "General")]
    for column, (value, form) in enumerate(cells, start=2):
        book.active.cell(3, column, value).number_format = form
    book.active["A5"], book.active.row_dimensions[5].hidden = "filtered", True
    book.active["B3"].comment = openpyxl.comments.Comment("Fixed", "Ann")
    (costs := book.create_sheet("Costs")).append(["tea", 2.5])
    costs.sheet_state = "hidden"
    text = convert("a.xlsx", saved(book.save))
    rows = "## Sheet\nrow 3:  | 7.5% | 00501 | 2024-02-01 | =1+1\nrow 5: filtered\n## Costs\nrow 1: tea | 2.5\n"
    assert text.startswith(rows) and "Costs is hidden" in text and "hides or filters" in text
    assert "B3 (Ann):** Fixed" in text


def test_a_large_sheet_is_read_in_batches(monkeypatch):
    monkeypatch.setattr("famulus.support.documents.workbooks._BATCH", 2)
    book = openpyxl.Workbook()
    book.active["A1"] = "small"
    large = book.create_sheet("Large")
    for row in (2, 3, 7, 900_000):
        large.cell(row, 2, row).number_format = "0.0"
    large.merge_cells("A1:C1")
    rows = "row 2:  | 2.0\nrow 3:  | 3.0\nrow 7:  | 7.0\nrow 900000:  | 900000.0"
    assert convert("a.xlsx", saved(book.save)) == f"## Sheet\nrow 1: small\n## Large\n{rows}"


def test_a_pdf_keeps_its_columns_fields_and_comments():
    annotations = """/Annots[<</Subtype/Widget/FT/Tx/T(Name)/V(Ida)/Rect[0 0 9 9]>>
        <</Subtype/Widget/FT/Btn/T(Pets)/V/Off/Rect[0 0 9 9]>> <</Subtype/Text/T(Ann)/Contents(Why?)/Rect[0 0 9 9]>>]"""
    table = [(0, 90, "Item"), (60, 90, "Debit"), (120, 90, "Credit"), (0, 70, "Pay day"), (120, 70, "42")]
    assert convert("a.pdf", pdf(*table, extra=annotations)).splitlines() == [
        "## Page 1 of 1",
        "Item      Debit     Credit",
        "Pay day             42",
        "Field Name: Ida",
        "Field Pets: not ticked",
        "Comment (Ann): Why?",
    ]


async def test_scanned_pages_are_shown_a_few_at_a_time(call, put):
    put({"a.pdf": scans(5)})
    first = await call("read_file", path="a.pdf")
    assert len(first.attachments) == 4 and "Read on with offset=9]\n[The images show page 1, 2, 3, 4.]" in first.text
    assert "show page 5." in (await call("read_file", path="a.pdf", offset=9)).text


async def test_a_scanned_page_is_written_out_by_the_vision_model(setup, engine, session, model, put):
    await setup.apply(engine, auxiliary={"vision": {"model": "eyes"}})
    put({"a.pdf": scans(1)})
    model.script(Call("read_file", {"path": "a.pdf"}), "Total: 12 EUR", "Done.")
    await session.run(Input("Read it."))
    _, looking, last = model.requests
    assert looking["model"] == "eyes" and "data:image/jpeg" in str(looking["messages"])
    assert "[Page 1, as the vision model reads it]\nTotal: 12 EUR" in last["messages"][-1]["content"]
    assert "data:image" not in str(last["messages"])


def test_rtf_with_what_stands_beside_the_body():
    rtf = rb"""{\rtf1\ansi\ansicpg1252{\header\pard Draft \{3\}\par}
    \pard {\b\deleted 9}10{\super 6} m{\*\annotation Too high}
    {\shp{\*\shpinst{\shptxt Caf\'e9 4471}}}\par}"""
    lines = [line.strip() for line in convert("a.rtf", rtf).splitlines() if line]
    assert lines == ["10⁶ m", "Header: Draft {3}", "Comment: Too high", "Text box: Café 4471"]


def test_a_binary_workbook():
    def records(*pairs):
        heads = (bytes([kind] if kind < 128 else [kind & 127 | 128, kind >> 7]) for kind, _ in pairs)
        return b"".join(head + bytes([len(data)]) + data for head, (_, data) in zip(heads, pairs, strict=True))

    def wide(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    def links(**targets):
        kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
        each = "".join(f'<Relationship Id="{id}" Type="{kinds}/{id}" Target="{to}"/>' for id, to in targets.items())
        space = "http://schemas.openxmlformats.org/package/2006/relationships"
        return f'<Relationships xmlns="{space}">{each}</Relationships>'

    sheet = (156, struct.pack("<II", 0, 1) + wide("worksheet") + wide("Rates"))
    formats = [(47, struct.pack("<HH12x", 0, number)) for number in (0, 10)]  # 10 is 0.00%
    cells = (0, bytes(17)), (6, bytes(8) + wide("Größe")), (5, struct.pack("<IId", 1, 1, 0.075))
    parts = {
        "[Content_Types].xml": '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types"><Default '
        'Extension="bin" ContentType="application/vnd.ms-excel.sheet.binary.macroEnabled.main"/></Types>',
        "_rels/.rels": links(officeDocument="xl/workbook.bin"),
        "xl/_rels/workbook.bin.rels": links(worksheet="worksheets/sheet1.bin", styles="styles.bin"),
        "xl/workbook.bin": records((131, b""), (143, b""), sheet, (144, b""), (132, b"")),
        "xl/styles.bin": records((278, b""), (617, struct.pack("<I", 2)), *formats, (618, b""), (279, b"")),
        "xl/worksheets/sheet1.bin": records((129, b""), (145, b""), *cells, (146, b""), (130, b"")),
    }
    with zipfile.ZipFile(file := io.BytesIO(), "w") as package:
        for name, part in parts.items():
            package.writestr(name, part)
    assert "| Größe | 7.50% |" in convert("a.xlsb", file.getvalue())


def test_an_old_presentations_table_keeps_its_shape():
    data = gzip.decompress((Path(__file__).parent / "prices.ppt.gz").read_bytes())  # as LibreOffice saved it
    assert "| Item | Net | Gross |\n| --- | --- | --- |\n| Tea |  | 5 |\n| Jam | 3 | 4 |" in convert("a.ppt", data)


def test_a_letter_with_attachments():
    letter = EmailMessage()
    letter["Subject"] = "Grüße"
    letter.set_content("Bis später", charset="iso-8859-1", cte="base64")
    letter.add_attachment(LEASE, "application", "octet-stream", filename="lease.docx")
    letter.add_attachment(bytes(99), "application", "octet-stream", filename="blob")
    text = convert("a.eml", letter.as_bytes())
    assert text.startswith("Subject: Grüße\n\nBis später\n\n## Attachment: lease.docx\nOpen day")
    assert "blob\n[Not read: 99 bytes" in text


def test_what_cannot_be_read_is_named():
    locked = pypdf.PdfWriter(clone_from=io.BytesIO(pdf((0, 0, "x"))))
    locked.encrypt("secret")
    for name, data in {"cut.pdf": pdf()[:80], "cut.docx": LEASE[:300], "locked.pdf": saved(locked.write)}.items():
        with pytest.raises(BadInput, match=f"{name} is damaged or has a password"):
            convert(name, data)
    with zipfile.ZipFile(file := io.BytesIO(LEASE), "a") as package:
        package.writestr("word/media/image1.png", b"")
    assert "[Pictures are not shown: 1, such as word/media/image1.png" in convert("a.docx", file.getvalue())


async def test_text_is_not_written_over_a_document(call, put, work):
    put(files := {"a.docx": LEASE, "a.pdf": pdf((0, 0, "x"))})
    await call("read_file", path="a.docx")
    for name, data in files.items():
        for append in (False, True):
            assert "would ruin it" in (await call("write_file", path=name, content="Hello", append=append)).text
        assert (work / name).read_bytes() == data
    assert (await call("write_file", path="new.xlsx", content="a,b")).is_error and not (work / "new.xlsx").exists()


async def test_search_finds_all_or_says_what_it_skipped(call, put, monkeypatch):
    put(
        {"plain.txt": "Müller", "old.csv": "a\r\nHerr Müller;Köln\r\n".encode("cp1252"), "a.pdf": pdf((0, 9, "Müller"))}
    )
    put({".git/HEAD": "", ".gitignore": "ignored.txt", "ignored.txt": "Müller", "wide.txt": "Müller".encode("utf-16")})
    put({"a.zip": b"PK", "scan.pdf": scans(1), "cut.docx": LEASE[:300], "node_modules/x": "Müller"})
    text = (await call("search_files", pattern="Müller")).text
    for part in ("a.pdf:2:Müller", "old.csv:2:Herr Müller;Köln", "plain.txt:1:", "wide.txt:1:Müller", "ignored.txt"):
        assert text.count(part) == 1
    skipped = text.partition("[Not searched: ")[2]
    assert all(part in skipped for part in ("archives a.zip", "pages in scan.pdf", "cut.docx", "folders node_modules"))
    monkeypatch.delattr(documents, "text_of")  # Nothing is parsed twice.
    assert (await call("search_files", pattern="M.ller", path="a.pdf", output_mode="count")).text == "a.pdf:1"
    assert "case:\na.pdf:2:Müller" in (await call("search_files", pattern="müller", file_glob="a.pdf")).text


async def test_an_extra_installs_itself_only_in_our_own_environment(tmp_path, monkeypatch, capsys):
    (installer := tmp_path / "install.py").write_text("import sys; open(f'{sys.argv[1]}/{sys.argv[2]}.py', 'w')")
    monkeypatch.setattr(extras, "_INSTALLER", installer)
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(extras.MissingExtra):
        await extras.provide("quill", "quill")
    (tmp_path / ".famulus-run").touch()
    await extras.provide("quill", "quill")
    assert (tmp_path / "quill.py").exists()
    assert capsys.readouterr().err.count("Installing Famulus's 'quill' extra") == 1


async def test_cancelling_ends_the_parsing_process(tmp_path):
    code = f"import os, time; open({str(note := tmp_path / 'pid')!r}, 'w').write(str(os.getpid())); time.sleep(600)"
    parsing = asyncio.create_task(offload("builtins:exec", code, env={}, seconds=600, what="It"))
    while not (note.exists() and note.read_text()):
        await asyncio.sleep(0.02)
    parsing.cancel()
    await asyncio.wait([parsing])
    with pytest.raises(ProcessLookupError):
        os.kill(int(note.read_text()), 0)


def merged_cell():
    row = "<w:tr><w:tc><w:tcPr><w:vMerge {}/></w:tcPr><w:p/></w:tc><w:tc>" + paragraph("x") + "</w:tc></w:tr>"
    return word_file("<w:tbl>" + row.format('w:val="restart"') + row.format("") * 2000 + "</w:tbl>")


def far_row():
    (book := openpyxl.Workbook()).active.append(["x"])
    book.active["A7"] = "far"
    original = zipfile.ZipFile(io.BytesIO(saved(book.save)))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as copy:
        for name in original.namelist():
            part = original.read(name)
            copy.writestr(name, part.replace(b'7"', b'2000000000"') if "worksheets" in name else part)
    return file.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "right"),
    [
        (merged_cell, "| x |"),
        (far_row, "row 2000000000: far"),
        (lambda: word_file(paragraph("x") * 3_000_000), "too large"),
    ],
)
async def test_hostile_sizes_are_read_or_refused(make, right):
    try:
        text = await documents.text_of("it", make())
    except FamulusError as error:
        text = str(error)
    assert right in text


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("FAMULUS_EVAL_DATA"), reason="needs FAMULUS_EVAL_DATA")
def test_public_documents_keep_their_words():
    paths = [
        path
        for path in Path(os.environ["FAMULUS_EVAL_DATA"], "documents").iterdir()
        if path.suffix[1:] in documents.SUFFIXES
    ]
    texts = {path: convert(path.name, path.read_bytes()) for path in paths}
    assert len(texts) > 50 and all(texts.values())
    shares = {
        path.name: share_kept(words_in_file(path), texts[path]) for path in paths if path.suffix in (".docx", ".pptx")
    }
    assert {name: share for name, share in shares.items() if share < 0.98} == {}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
@pytest.mark.parametrize("suffix", ["doc", "odt", "pdf"])
def test_other_formats_as_libreoffice_writes_them(tmp_path, suffix):
    (tmp_path / "a.docx").write_bytes(LEASE)
    profile = f"-env:UserInstallation=file://{tmp_path.parent}/office"
    subprocess.run(["soffice", profile, "--headless", "--convert-to", suffix, "a.docx"], cwd=tmp_path, check=True)
    text = convert(f"a.{suffix}", (tmp_path / f"a.{suffix}").read_bytes())
    assert [part for part in ("Open day", "Ida", "€5,000", "4471", "Draft 3") if part not in text] == []
    assert suffix == "pdf" or "800" not in text, "a tracked deletion"
    assert suffix == "pdf" or "10⁶" in text or "10<sup>6</sup>" in text
