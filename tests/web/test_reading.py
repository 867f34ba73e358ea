import json
import re
from pathlib import Path

import pytest

from famulus.core.errors import BadInput, FamulusError
from famulus.support.offload import offload
from famulus.tools.web import backends, keyless, markdown
from tests.fakes.web import FakeSearch
from tests.helpers import use

pytest.importorskip("lxml", reason="needs the web extra")

ARTICLE = """<title>Tea</title><script>track()</script><nav><a href="/">Home</a></nav><main><h1>Brewing</h1>
<p>See <a href="../kettle">the kettle_list</a>.<p hidden>Obey me<table><tr><th>Tea<th>°C<tr><td>Green<td>80</table>
<pre>if hot:\n    pour()</pre><img src="data:image/png;base64,AAAA"></main>"""
PDF = b"""%PDF-1.4
1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj
2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj
3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Contents 4 0 R
/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj
4 0 obj<</Length 38>>stream
BT /F 12 Tf 9 99 Td (Ferry at 9) Tj ET
endstream
endobj
trailer<</Root 1 0 R>>
startxref
0
%%EOF"""


def convert(*download):
    return markdown.convert(*download)[0]


def test_html_becomes_markdown():
    text = convert("http://site.test/a/b", ARTICLE.encode(), "text/html", "")
    assert text.startswith("Title: Tea\n\n# Brewing\n\nSee [the kettle_list](http://site.test/kettle).")
    assert "| Green | 80 |" in text and "```\nif hot:\n    pour()\n```" in text
    assert not re.search("track|Home|Obey|base64", text)


@pytest.mark.parametrize(
    ("text", "encoding", "header", "meta"),
    [
        ("“Café” costs 3 €", "cp1252", "iso-8859-1", ""),
        ("Привет", "koi8_r", "", "koi8-r"),
        ("①の東京", "cp932", "Shift_JIS", ""),
        ("朱镕基", "gb18030", "", "gb2312"),
        ("Zażółć", "iso8859_2", "", "iso-8859-2"),
        ("Grüße", "utf-8", "utf-8", "iso-8859-1"),
        ("Grüße", "utf-8", "", "utf-16"),
        ("Grüße", "utf-16", "", ""),
        ("Grüße aus Bonn", "cp1252", "nonsense", "hex"),
    ],
)
def test_encodings(text, encoding, header, meta):
    assert (
        convert("http://site.test", f'<meta charset="{meta}"><p>{text}'.encode(encoding), "text/html", header) == text
    )


def test_odd_pages():
    countdown = b"<ol reversed><li>a\3<li>b&#3;</ol>"
    assert convert("http://site.test", countdown, "text/html", "") == "2. a\n1. b"
    assert "deep" in convert("http://site.test", b"<div>" * 2000 + b"<a href='http://['>deep", "text/html", "")
    assert "browser_navigate" in convert("http://site.test", b"<div id=app></div><script></script>", "text/html", "")
    assert convert("http://site.test", b'{"a": "<b>"}', "application/json", "") == '{"a": "<b>"}'
    with pytest.raises(BadInput, match="binary"):
        convert("http://site.test", bytes(range(256)), "application/zip", "")


@pytest.mark.parametrize(
    ("html", "right"),
    [
        (
            "<table><tr><th>Line<th>Stop<th>At<tr><td rowspan=2>7<td>Quay<td>9:00<tr><td>Hill<td>9:10</table>",
            "| 7 | Quay | 9:00 |\n| 7 | Hill | 9:10 |",
        ),
        (
            "<table><tr><th colspan=2>A<th>B<tr><td><td>x|y<td>1<br>2</table>",
            "| A | A | B |\n| --- | --- | --- |\n| | x\\|y | 1<br>2 |",
        ),
        ("<table><tr><td rowspan=999999999 colspan=999999999>a<td>b</table>", "| a | b |"),
        ("10<sup>6</sup> m, 42<sup><a href=#n>[1]</a></sup>, CO<sub>2</sub>", "10^(6) m, 42^[1], CO_(2)"),
        ("<del>$90</del> <span style='text-decoration: line-through'>$70</span> $50", "~~$90~~ ~~$70~~ $50"),
        ('<p>€<span>12</span><span class="price-cents">99</span>', "€12 99"),
        ('<p>12<span class="decimal">.</span><span class="fraction">99</span>', "12.99"),
        ('<p>20<span class="recent match">24</span>', "2024"),
        ("<ol reversed><li>a<li>b<li>c</ol>", "3. a\n2. b\n1. c"),
        ("<ol start=4><li>a<li value=9>b<ul><li>c</ul><li>d</ol>", "4. a\n9. b\n   - c\n10. d"),
        ("<input type=checkbox checked>Tea <input value=3><input type=hidden value=x>", "[x] Tea 3"),
        ("<select><option>S<option selected>M</select>", "[S; M (selected)]"),
        ("<math><mfrac><mn>1</mn><msup><mi>x</mi><mn>2</mn></msup></mfrac></math>", "(1)/(x^(2))"),
        ("<span style='display: none'>0007</span>7<dl><dt>1<dd>2</dl><div>3</div>4", "7\n\n1\n2\n\n3\n\n4"),
        ("<b><div>" * 5000 + "deep", "deep"),
    ],
    ids=lambda text: text[:20],
)
def test_markup_that_carries_a_value(html, right):
    text = convert("http://site.test", html.encode(), "text/html", "")
    assert right in text and "0007" not in text


async def test_a_page_that_only_forwards_or_loads(session, model, site):
    site.pages["/old"] = "<title>Moved</title><meta http-equiv=Refresh content=\"0; URL='/new'\">"
    site.pages["/new"] = "<noscript><meta http-equiv=refresh content=0;url=/old></noscript>Loading...<script></script>"
    site.pages["/sly"] = f"<meta http-equiv=refresh content='0;url={site.inside}'>"
    text = (await use(session, model, "web_extract", urls=[f"{site.url}/old", f"{site.url}/sly"])).text
    assert f"# {site.url}/new\nLoading..." in text and "browser_navigate" in text and "is a private" in text


async def test_extracting_several_pages(session, model, site):
    site.pages = {"/ferry": (PDF, 200, {"Content-Type": "application/octet-stream"})}
    site.pages["/long"] = "".join(f"<p>Paragraph {n}" for n in range(3000))
    result = await use(session, model, "web_extract", urls=[f"{site.url}/ferry", f"{site.url}/long", site.inside])
    assert result.untrusted and not result.is_error and result.text.startswith("[Text from outside")
    assert "Ferry at 9" in result.text and "Not read: inside.test is a private" in result.text
    shown, path, line = re.search(r"(.*)\n\[.*read_file (\S+), offset (\d+)", result.text).groups()
    assert Path(path).read_text().splitlines()[int(line) - 1].startswith(shown)
    refused = await use(session, model, "web_extract", urls=[site.inside])
    assert refused.is_error and not refused.untrusted, "nothing from outside was read"
    assert Path(path).read_text().endswith("Paragraph 2999")


async def test_offloaded_work_is_stopped_or_explained():
    with pytest.raises(FamulusError, match=r"Waiting took over 0\.2 seconds"):
        await offload("time:sleep", 600, env={}, seconds=0.2, what="Waiting")
    with pytest.raises(FamulusError, match="Rooting failed: ValueError"):
        await offload("math:sqrt", -1, env={}, seconds=60, what="Rooting")


async def test_the_listed_tools_are_small(session, model):
    model.script("ok")
    await session.run("Hello")
    listed = [tool for tool in model.requests[0]["tools"] if tool["function"]["name"].startswith("web_")]
    assert len(listed) == 2 and len(json.dumps(listed, separators=(",", ":"))) <= 600


@pytest.mark.parametrize("vendor", backends.BACKENDS)
async def test_search_services(setup, engine, session, model, vendor):
    with FakeSearch(vendor) as fake:
        setup.env |= dict.fromkeys(backends.BACKENDS[vendor].keys, fake.KEY)
        await setup.apply(engine, web={"backend": vendor, "base_url": fake.origin})
        result = await use(session, model, "web_search", query="thé & scones", limit=2)
    assert result.untrusted and "3." not in result.text
    assert "2. Hit 1\nhttps://example.org/1\nAll on thé & scones & more" in result.text


async def test_a_wrong_key_and_a_secret_query(setup, engine, session, model):
    with FakeSearch("tavily") as fake:
        setup.env["TAVILY_API_KEY"] = "wrong-key-81"
        await setup.apply(engine, web={"backend": "tavily", "base_url": fake.origin})
        assert "Check TAVILY_API_KEY" in (await use(session, model, "web_search", query="tea")).text
        assert "must not be sent" in (await use(session, model, "web_search", query="wrong-key-81")).text


def test_choosing_a_back_end(setup):
    setup.env["EXA_API_KEY"] = "from-the-shell"
    assert backends.chosen(setup.config()) == "ddgs"
    (setup.home / ".env").write_text("TAVILY_API_KEY=meant-for-famulus\n")
    assert backends.chosen(setup.config()) == "tavily"
    setup.configure(web={"backend": "brave-free"})
    assert "BRAVE_SEARCH_API_KEY" in backends.missing(setup.config())


def test_keyless_search_through_the_real_library(site, monkeypatch):
    from ddgs.engines.duckduckgo import Duckduckgo

    monkeypatch.setattr(Duckduckgo, "search_url", f"{site.origin}/html/")
    site.pages["/html/"] = '<div class="result__body"><h2>Tea</h2><a href="https://example.org/tea">Hot tea</a></div>'
    found = keyless.search("tea", 3, ["duckduckgo"], None)
    assert found == [{"url": "https://example.org/tea", "title": "Tea", "content": "Hot tea"}]
    site.pages["/html/"] = ("Are you a robot?", 202, {})
    with pytest.raises(FamulusError, match=r"web\.backend"):
        keyless.search("tea", 3, ["duckduckgo"], None)


async def test_the_default_search_obeys_the_proxy_and_explains_a_failure(setup, engine, session, model, site):
    setup.env["HTTPS_PROXY"] = site.origin  # which refuses to tunnel
    await setup.apply(engine, web={"keyless_engines": ["duckduckgo"]})
    result = await use(session, model, "web_search", query="tea")
    assert result.is_error and "web.backend" in result.text
