"""How much of a document or page reaches the model, and how the time grows with its size.

FAMULUS_EVAL_DATA names a folder whose `documents/` holds Word and PowerPoint files, such as the test data of
docling-project/docling. The words are counted from each file's XML, without any of the readers. Other readers are
compared if they are installed.
"""

import io
import os
import re
import sys
import time
import zipfile
from collections import Counter, defaultdict
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from xml.etree import ElementTree

from famulus.support.documents.formats import convert
from famulus.tools.web import markdown

_SHOWN_PARTS = re.compile(
    r"word/(document|footnotes|endnotes|comments|header\d*|footer\d*)\.xml"
    r"|ppt/(slides|notesSlides|comments)/[^/]+\.xml|(word|ppt)/diagrams/data\d*\.xml"
)
READERS = {
    "famulus": lambda path: convert(path.name, path.read_bytes()),
    "anydoc": lambda path: import_module("anydoc").to_markdown(str(path)),
    "office_oxide": lambda path: import_module("office_oxide").to_markdown(str(path)),
    "kreuzberg": lambda path: import_module("kreuzberg").extract_file_sync(str(path)).content,
}
EXTRACTORS = {
    "famulus": lambda html: markdown.convert("http://site.test", html.encode(), "text/html", "")[0],
    "trafilatura": lambda html: import_module("trafilatura").extract(
        html, output_format="markdown", include_links=True, favor_recall=True
    ),
}


def words(text):
    return Counter(re.findall(r"[^\W_]+", text.lower()))


def words_in_file(path):
    """Equations are left out, since LaTeX spells their symbols differently, and so are slide numbers."""
    paragraphs = defaultdict(str)

    def walk(element, paragraph):
        tag = element.tag.rpartition("}")[2]
        if tag in ("Fallback", "moveFrom", "fld"):  # a second copy for older programs, moved text, a slide's number
            return
        if tag in ("t", "text") and "math" not in element.tag:
            paragraphs[paragraph] += element.text or ""
        elif tag in ("tab", "br", "oMath", "noBreakHyphen"):
            paragraphs[paragraph] += " "
        for child in element:
            walk(child, element if tag in ("p", "cm") else paragraph)

    with zipfile.ZipFile(path) as package:
        for name in filter(_SHOWN_PARTS.fullmatch, package.namelist()):
            walk(root := ElementTree.fromstring(package.read(name)), root)
    return words(" ".join(paragraphs.values()))


def share_kept(wanted, text):
    """A word that occurs three times must be there three times."""
    return (wanted & words(text or "")).total() / wanted.total() if wanted else 1


def word_file(body, **parts):
    """The smallest docx with that XML as its body, and with further parts such as `footnotes`."""
    schemas = "http://schemas.openxmlformats.org"
    spaces = f'xmlns:w="{schemas}/wordprocessingml/2006/main" xmlns:m="{schemas}/officeDocument/2006/math" '
    spaces += f'xmlns:r="{schemas}/officeDocument/2006/relationships" xmlns:v="urn:schemas-microsoft-com:vml"'

    def links(targets):
        kind = f"{schemas}/officeDocument/2006/relationships"
        rows = "".join(f'<Relationship Id="{key}" Type="{kind}/{key}" Target="{to}"/>' for key, to in targets.items())
        return f'<Relationships xmlns="{schemas}/package/2006/relationships">{rows}</Relationships>'

    main = "application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"
    types = f'<Override PartName="/word/document.xml" ContentType="{main}"/>'
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as package:
        package.writestr("[Content_Types].xml", f'<Types xmlns="{schemas}/package/2006/content-types">{types}</Types>')
        package.writestr("_rels/.rels", links({"officeDocument": "word/document.xml"}))
        package.writestr("word/_rels/document.xml.rels", links({name: f"{name}.xml" for name in parts}))
        for name, content in {"document": f"<w:body>{body}</w:body>", **parts}.items():
            root = {"header": "hdr", "footer": "ftr"}.get(name, name)
            package.writestr(f"word/{name}.xml", f"<w:{root} {spaces}>{content}</w:{root}>")
    return file.getvalue()


def page(sections):
    section = """<h2>Part {0}</h2><p>Some <b>words</b> about <a href="/{0}">item {0}</a>, in a sentence of usual
    length.<ul><li>one {0}<li>two</ul><table><tr><th>Name<th>Price<tr><td>Tea {0}<td>{0}.50</table>"""
    return "<article>" + "".join(map(section.format, range(sections)))


def seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def documents(folder):
    wanted = {path: words_in_file(path) for path in sorted(folder.glob("*.[dp][op][ct]x"))}
    for name, read in READERS.items():
        shares = []
        for path, counted in wanted.items():
            try:
                shares.append(share_kept(counted, read(path)))
            except ModuleNotFoundError:
                break
            except Exception:  # noqa: BLE001
                shares.append(0)
        if shares:
            whole = sum(share >= 0.98 for share in shares)
            print(f"{name}: {whole} of {len(shares)} files keep 98% of their words; the worst keeps {min(shares):.0%}")


def pages(folder):
    from lxml import html

    sources = [path.read_text() for path in sorted(folder.glob("*.html"))]
    wanted = [words(" ".join(html.fromstring(each).xpath("//body//text()"))) for each in sources]
    for name, extract in EXTRACTORS.items():
        with suppress(ModuleNotFoundError):
            shares = [share_kept(counted, extract(each)) for counted, each in zip(wanted, sources, strict=True)]
            small, large = (seconds(extract, page(count)) for count in (1000, 10_000))
            print(f"{name}: {sum(share >= 0.98 for share in shares)} of {len(shares)} pages keep 98% of their words;")
            print(
                f"  a page of {len(page(10_000)) / 1e6:.1f} MB takes {large:.2f} s, {large / small:.0f} times a tenth"
            )


def main():
    if not (data := os.environ.get("FAMULUS_EVAL_DATA")):
        sys.exit("Set FAMULUS_EVAL_DATA to a folder with documents/ in it.")
    documents(Path(data, "documents"))
    pages(Path(data, "documents"))
    line = "<w:p><w:r><w:t>A sentence of the usual length, as a contract has many of them.</w:t></w:r></w:p>"
    small, large = (seconds(convert, "a.docx", word_file(line * count)) for count in (5000, 50_000))
    print(f"A docx of 50,000 paragraphs takes {large:.2f} s, {large / small:.0f} times a tenth")


if __name__ == "__main__":
    main()
