"""Text as people save it: with a BOM, in UTF-16, in a legacy code page, with CRLF."""

import codecs
import json
import logging
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from famulus.core.errors import BadInput

DEFAULT_LIMIT = 8 * 2**20
_SAMPLE = 8192
_NOT_TEXT = re.compile(r"[\0-\x06\x10-\x19\x1c\ufffd]")
_IN_A_WORD = re.compile(rb"[A-Za-z\x80-\xff][\x80-\xff]|[\x80-\xff][A-Za-z]")

logger = logging.getLogger(__name__)


class Decoded(NamedTuple):
    """Text with its line ends untouched, and how to turn it back into the same bytes."""

    text: str
    """A byte that the encoding has no character for shows as U+FFFD."""
    encoding: str = "utf-8"
    bom: bytes = b""
    body: bytes = b""
    """What was decoded, without the BOM."""
    western: bool = False

    @property
    def guessed(self) -> bool:
        return self.encoding != "utf-8" and not self.bom

    @property
    def exact(self) -> str:
        """For editing: stray bytes are kept, as surrogates that `encode` turns back."""
        return self.body.decode(self.encoding, self._errors)

    def encode(self, text: str) -> bytes:
        """A line that was there before gets its old bytes, even a stray one, or one of a character's two codes."""
        data = text.encode(self.encoding, self._errors)
        plain = self.text.encode(self.encoding, "replace")
        if plain != self.body and self._errors == "surrogateescape":
            kept = dict(zip(plain.splitlines(), self.body.splitlines(), strict=False))
            data = re.sub(rb"[^\r\n]+", lambda line: kept.get(line[0], line[0]), data)
        return self.bom + data

    def rewritten(self, text: str) -> bytes:
        """`text` with these line ends and in this encoding, or in UTF-8 if it would not be read back the same."""
        if line_end := re.search(r"\r\n?|\n", self.text):
            text = text.replace("\n", line_end[0])
        with suppress(UnicodeEncodeError):
            data = self.encode(text)
            if (read_back := decode(data, western=self.western)) and read_back.text == text:
                return data
        return text.encode()

    @property
    def _errors(self) -> str:
        return "surrogatepass" if self.encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"


def decode(data: bytes, encoding: str = "", *, western: bool = False) -> Decoded | None:
    """In the given encoding, or else in the likeliest. None when the bytes are not text.

    With `western`, another code page than cp1252 needs strong evidence. It is for the home's files, which are often
    too short to tell, and which 0.1.0 read that way.
    """
    try:
        name = codecs.lookup(encoding or likeliest_encoding(data, western=western)).name.removesuffix("-sig")
        if name in ("utf-16", "utf-32"):  # Python would write these back in the machine's byte order.
            name += "-be" if data.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)) else "-le"
        bom = "\ufeff".encode(name) if name.startswith("utf") else b""
        body = data.removeprefix(bom)
        text = body.decode(name, "replace")
    except (LookupError, ValueError):
        raise BadInput(f"'{encoding}' is not an encoding. Use a name such as utf-8, cp1250 or shift_jis.") from None
    if not encoding and (name != "utf-8" or b"\0" in data) and _is_binary(text[:_SAMPLE]):
        return None
    return Decoded(text, name, bom if len(body) < len(data) else b"", body, western)


def decode_labelled(data: bytes, label: str | None) -> str:
    """A page or a letter. Its label counts as it does in a browser, unless the bytes are plainly Unicode."""
    import webencodings

    encoding = likeliest_encoding(data)
    if (data.isascii() or not encoding.startswith("utf")) and b"\0" not in data[:4]:
        declared = webencodings.lookup(label or "")
        if declared and not declared.name.startswith(("utf", "replacement", "x-user")):
            encoding = declared.codec_info.name
    return data.decode(encoding, "replace")


def likeliest_encoding(data: bytes, *, western: bool = False) -> str:
    if (marked := json.detect_encoding(data)) != "utf-8":  # It knows the BOMs, and UTF-16 without one.
        return marked
    # Every detector gives up on UTF-8 at one stray byte, and would garble the whole file for it.
    text = data.decode(errors="replace")
    if 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore")):
        return "utf-8"
    import webencodings

    if sys.version_info < (3, 15):
        from chardetng_py import detect

        western = western or not _IN_A_WORD.search(data)  # Unprompted, it takes the sign in "£5" for a Polish letter.
        name: str = detect(data, allow_utf8=True, tld=b"uk" if western else None)
    else:  # chardetng is right more often on short texts, but has no build for it.
        from chardet import EncodingEra, detect

        name = detect(data, encoding_era=EncodingEra.MODERN_WEB, max_bytes=len(data))["encoding"] or "cp1252"
    return str(known.codec_info.name) if (known := webencodings.lookup(name)) else name


def _is_binary(start: str) -> bool:
    """A log may hold the odd control character."""
    return len(_NOT_TEXT.findall(start)) > len(start) // 100 + (len(start) > 20)


def read_text(path: Path, *, limit: int = DEFAULT_LIMIT) -> str:
    """The file's text with LF line ends. Only a missing file raises `FileNotFoundError`; all else is `BadInput`."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except FileNotFoundError:
        raise
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from error
    if len(data) > limit:
        raise BadInput(f"{path} is larger than the limit of {limit:,} bytes. Shorten it.")
    if (decoded := decode(data, western=True)) is None:
        raise BadInput(f"{path} is not a text file. Save it as UTF-8.")
    if decoded.guessed:
        warn_of_guess(path, decoded.encoding)
    return unix_lines(decoded.text)


@lru_cache(maxsize=100)  # Once is enough for a file that is read at every turn.
def warn_of_guess(path: Path, encoding: str) -> None:
    logger.warning("%s was read as %s, a guess. If that is wrong, save it as UTF-8.", path, encoding)


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def one_line(text: str, width: int = 80) -> str:
    line = " ".join(text[: width * 8].split())
    return line if len(line) <= width else line[: width - 1] + "…"


def counted(count: int, noun: str) -> str:
    """As in "1 mail" and "1,200 mails"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def with_plain_words(answer: str) -> str:
    """Markdown in which only code, lists and a bold opening are styles. All other signs are shown as they are.

    A command's answer needs no more than these, and the rest of it may be a person's own words, such as a title.
    """
    return re.sub(
        r"(?P<kept>^(?P<fence>`{3,})[^`\n]*\n(?s:.*?)\n(?P=fence)$|`[^`\n]+`|&#\d+;"
        r"|(?:^|(?<=^- )|(?<=\. ))\*\*\w[\w -]*\*\*(?=$|[:,]| \())"
        r"|[\\`*_\[\]<>~|&]|^[#+=]|^-(?! )|(?<=^- )[#+-]",
        lambda found: found["kept"] or f"&#{ord(found[0])};",
        answer,
        flags=re.MULTILINE,
    )


def did_you_mean(word: str, options: Iterable[str]) -> str:
    """A sentence to append to an error, with a leading space, or nothing."""
    from difflib import get_close_matches

    matches = get_close_matches(word, list(options), n=1)
    return f" Did you mean '{matches[0]}'?" if matches else ""


def well_formed(text: str) -> str:
    """Encodable as UTF-8: the halves of a surrogate pair are joined, and a lone half is replaced."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
