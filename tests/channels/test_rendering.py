import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from famulus.channels.dialects import HTML, MARKDOWN, PLAIN, literal
from famulus.channels.rendering import pieces
from famulus.channels.whatsapp.markup import WHATSAPP
from famulus.core.platforms import Span, measure
from tests.fakes.telegram import visible


def written(markdown, dialect):
    (piece,) = pieces(markdown, dialect, 4000, "characters")
    return piece.text


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        ("**bold** my_file_name a < b", "<b>bold</b> my_file_name a &lt; b"),
        ("# Title\ntext", "<b>Title</b>\n\ntext"),
        ("see __init__.py", "see __init__.py"),
        ("```py\nif a < b: **c\n```", '<pre><code class="language-py">if a &lt; b: **c</code></pre>'),
        ('```"><b>\nx', "<pre>x</pre>"),
        ('[a](https://x.test/?q="&r=1)', '<a href="https://x.test/?q=%22&amp;r=1">a</a>'),
        ("[report](/home/me/report.pdf)", "report (/home/me/report.pdf)"),
        ("> a\n> > b", "<blockquote>a\n\nb</blockquote>"),
        ("3. a\n4. b\n   - c", "3. a\n4. b\n  • c"),
        ("|a|b|\n|-|-|\n|one|2|", "<pre>a    b\n---  -\none  2</pre>"),
        ("[1]: https://x.test", "[1]: https://x.test"),
        ("<script>x</script>", "&lt;script&gt;x&lt;/script&gt;"),
    ],
)
def test_html(markdown, html):
    assert written(markdown, HTML) == html


@pytest.mark.parametrize("markdown", [r"\![a](https://x.test/s)", "!![a](https://x.test/s)", "&#33;<https://x.test/s>"])
def test_a_link_never_becomes_an_image(markdown):
    text = written(markdown, MARKDOWN)
    assert "![" not in text and "https://x.test/s" in text


def test_markdown_is_written_afresh_so_that_text_stays_text():
    assert written(r"**a** \*b\* <@&12> x_y ``a`b``", MARKDOWN) == r"**a** \*b\* \<@&12> x_y `` a`b ``"


def test_plain_text_spells_links_and_gives_styles_as_ranges():
    (piece,) = pieces("🙂 **b** [c](https://x.test)", PLAIN, 100, "utf16")
    assert piece.text == "🙂 b c (https://x.test)"
    assert piece.spans == (Span("bold", 3, 1), Span("link", 5, 1))


@pytest.mark.parametrize("dialect", [PLAIN, MARKDOWN, HTML])
@pytest.mark.parametrize("ping", ["@everyone", "@**every**one", "&#64;here", "`@channel`", "@ALL", "@room"])
def test_nobody_is_pinged(dialect, ping):
    (piece,) = pieces(f"hi {ping} and me@all.test", dialect, 100, "characters")
    assert re.findall(r"@\w+", piece.plain) == ["@all"]


@pytest.mark.parametrize("ping", ["x**@all**", "**@channel**s", r"\_@channel\_", r"@here\_"])
def test_a_mention_that_markup_sets_off_pings_nobody(ping):
    (piece,) = pieces(ping, MARKDOWN, 100, "characters")
    assert "@\u200b" in piece.text


def test_a_code_block_is_closed_and_opened_again():
    lines = [f"line {number} <{'🙂' * 20}>" for number in range(300)]
    parts = pieces("🙂" * 3000 + "\n```sh\n" + "\n".join(lines) + "\n```", HTML, 4096, "utf16")
    assert all(measure(part.text, "utf16") <= 4096 for part in parts)
    assert parts[-1].text.startswith('<pre><code class="language-sh">line ')
    assert [line for part in parts for line in visible(part.text).split("\n") if "line" in line] == lines


def test_a_joined_emoji_is_not_cut():
    family = "👨\u200d👩\u200d👧"
    assert {part.text for part in pieces(family * 8, PLAIN, 20, "utf16")} == {family * 2}


def test_one_line_at_a_time():
    assert [part.text for part in pieces("a\nb\n\nccc ddd", PLAIN, 5, "bytes", one_line=True)] == [
        "a",
        "b",
        "ccc ",
        "ddd",
    ]


@pytest.mark.parametrize(
    "text",
    [
        *("2*3*4", "2 * 3 * 4", "a*b + c*d", "(1+2)*3*(4+5)", "2**10 and 3**4", "x**2 + y**2", "(a+b)**2 - (a-b)**2"),
        *("单价*数量*折扣", "5%*3*2", "x²*y*z", "~5 to ~10 min", "COUNT(*), SUM(*)", "*args, **kwargs", "0 */2 * * *"),
        *("src/*.py, tests/*.py", "*.py and a*", "src/**/*.py or lib/**/*.js", "/tmp/_build_/x", "'*' or '*'", ".*a.*"),
        *(r"C:\Users\ida\.ssh", r"\\nas\share\_old", r"C:\Program Files\_x\$Recycle.Bin", r"C:\a\*.txt D:\b\*.log"),
        *(r"..\_build\#1", r"%APPDATA%\.config", r"\d+\.\d+", "C:\\temp\\\nnext", "handlers[0](event)", r"\(x\)"),
    ],
)
def test_sums_paths_and_patterns_survive(text):
    assert written(text, HTML) == text


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        ("**天气：**明天有雨", "<b>天气：</b>明天有雨"),
        ("这是**“重点”**的，还有**（注）**。", "这是<b>“重点”</b>的，还有<b>（注）</b>。"),
        ("**結果。**次は~~「古い」~~です", "<b>結果。</b>次は<s>「古い」</s>です"),
        ("**날씨(내일)**는 *비*가", "<b>날씨(내일)</b>는 <i>비</i>가"),
        ("อากาศ**พรุ่งนี้:**ฝน", "อากาศ<b>พรุ่งนี้:</b>ฝน"),
        ("**Note:**text, (*so*) and _so_. ***All***", "<b>Note:</b>text, (<i>so</i>) and <i>so</i>. <i><b>All</b></i>"),
        ("**2*3*4** and *2*3 is 6*, **2**10**", "<b>2*3*4</b> and <i>2*3 is 6</i>, <b>2**10</b>"),
        (r"**C:\temp\** and **.env** in **/etc/**", r"<b>C:\temp\</b> and <b>.env</b> in <b>/etc/</b>"),
        (r"my\_file\_name costs \$5 \*net\*", "my_file_name costs $5 *net*"),
        ("[报告](/home/me/报告.pdf)", "报告 (/home/me/报告.pdf)"),
    ],
)
def test_emphasis_holds_in_any_script(markdown, html):
    assert written(markdown, HTML) == html


@pytest.mark.parametrize(
    ("text", "dialect", "sent"),
    [
        ("- 5 degrees\n# 3\n> 2\n7. a &amp; b", MARKDOWN, "\\- 5 degrees\n\\# 3\n\\> 2\n7\\. a \\&amp; b"),
        ("[sign in](https://x.test)", MARKDOWN, r"\[sign in\](https://x.test)"),
        ("a\n    b", MARKDOWN, "```\na\n    b\n```"),
        ("- 5 degrees", WHATSAPP, "```\n- 5 degrees\n```"),
        ("2*3*4 is my_file_name", WHATSAPP, "2*3*4 is my_file_name"),
        ("\x1b[31m<b>**red**</b>\x1b[0m", HTML, "&lt;b&gt;**red**&lt;/b&gt;"),
    ],
)
def test_verbatim_text_is_kept_from_the_platforms_own_markup(text, dialect, sent):
    assert [piece.text for piece in pieces(text, dialect, 4000, "characters", verbatim=True)] == [sent]


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.text("ab1 .)\n-+=#>*_`~[]()<&;\\|!:界", max_size=25))
def test_literal_text_comes_out_as_it_went_in(middle):
    text = re.sub("\n{3,}", "\n\n", f"a{middle}z")
    assert written(literal(text), PLAIN) == text


BITS = [
    "*",
    "**",
    "_",
    "`",
    "```\n",
    "\n",
    "\n\n",
    "> ",
    "- ",
    "1. ",
    "# ",
    "|",
    "~~",
    "[a](http://b.c)",
    "<",
    "&",
    " ",
]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*BITS, "word", "🙂", "界", "\x00", "\ud83d"]), max_size=60), st.integers(90, 200))
def test_any_text_gives_valid_pieces_and_keeps_its_words(bits, limit):
    markdown = "".join(bits).replace("```\n", "\n```\n")
    for unit in ("utf16", "bytes"):
        parts = pieces(markdown, HTML, limit, unit)
        assert all(visible(part.text).strip() and measure(part.text, unit) <= limit for part in parts)
        assert "".join(part.plain for part in parts).count("界") == markdown.count("界")
