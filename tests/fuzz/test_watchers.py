"""What a watcher looks at is a stranger's, and may be cut off or broken at any look."""

from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from famulus.core.errors import BadInput
from famulus.features.jobs.sights import lines_of
from tests.fuzz import fuzzed, jumble

MARKUP = (
    '<?xml?> <?xml~version="1.0"~encoding="utf-16"?> <!DOCTYPE~html> <!--[--> <!-- <![CDATA[ ]]> &amp; &x; &#0; '
    "<rss> </rss> <feed> <rdf:RDF> <item> </item> <entry> </entry> <title> </title> <link/> <link~href='u'> <guid> "
    '<p> </p> <h2> </h2> <table> <tr> <td~colspan=9> <a~href="//["> <meta~charset=idna> { } [ ] "a": 1 # ## Sold'
)
PARTS = "css: p h2 > , :not( ) :nth-child( 2n+1 ::text :contains( :has( :lang( [href^= ] \\ | * a|b # . ' \" Sold"
FEED = "<rss><channel><item><title>Grüße</title><link>https://news.example/1</link></item></channel></rss>"


def markup(most):
    """A tilde stands for a space within a word."""
    return jumble(MARKUP, most=most).map(lambda text: text.replace("~", " "))


@fuzzed
@given(
    markup(20),
    st.sampled_from(["utf-8", "utf-16", "cp1252"]),
    st.sampled_from(["text/html", "text/plain", "application/rss+xml", ""]),
    st.one_of(st.just(""), jumble(PARTS, most=5), jumble(PARTS, most=5).map("css:{}".format)),
)
@example("<!DOCTYPE html><html>" + "<!--[-->" * 200, "utf-8", "text/html", "")
def test_anything_gives_lines_or_a_reason(page, encoding, media_type, part):
    with suppress(BadInput):
        lines, _ = lines_of("https://shop.example", page.encode(encoding, "replace"), media_type, "", part)
        assert "\n".join(lines).encode().decode().splitlines() == lines


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "iso-8859-1"])
@pytest.mark.parametrize("before", ["", "\n", f"<!-- {'licence ' * 500}-->", '<?xml-stylesheet href="a.xsl"?>'])
def test_a_feed_is_known_however_it_is_saved(encoding, before):
    declared = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>'
    seen = lines_of("", f"{declared}{before}{FEED}".encode(encoding), "text/xml", "", "")
    assert seen == (["Grüße https://news.example/1"], True)


def test_a_page_that_shows_a_feed_is_a_page():
    page = b"<!DOCTYPE html><html><body><feed-list><p>Sold out</p></feed-list>"
    assert lines_of("", page, "text/html", "", "") == (["Sold out"], False)
