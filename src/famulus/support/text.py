"""Text as people save it: with a BOM, in UTF-16, in a legacy code page, with CRLF."""

import codecs
import json
import logging
import re
import sys
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from famulus.core.errors import BadInput

DEFAULT_LIMIT = 8 * 2**20
_START = 4096
_IN_A_WORD = re.compile(rb"[A-Za-z\x80-\xff][\x80-\xff]|[\x80-\xff][A-Za-z]")
_LINE = re.compile(r"([^\r\n]+)")

logger = logging.getLogger(__name__)


class Decoded(NamedTuple):
    """Text with its line ends untouched, and how to turn it back into the same bytes."""

    text: str
    """A byte that the encoding has no character for shows as U+FFFD."""
    encoding: str = "utf-8"
    bom: bytes = b""
    body: bytes = b""
    """What was decoded, without the BOM."""

    @property
    def guessed(self) -> bool:
        return self.encoding != "utf-8" and not self.bom

    @property
    def exact(self) -> str:
        """For editing: stray bytes are kept, as surrogates that `encode` turns back."""
        return self.body.decode(self.encoding, self._errors)

    def encode(self, text: str) -> bytes:
        """A line that was there before gets its old bytes, even a stray one, or one of a character's two codes."""
        if self._errors == "surrogatepass" or self.text.encode(self.encoding, "replace") == self.body:
            return self.bom + text.encode(self.encoding, self._errors)
        old = {line.decode(self.encoding, "replace"): line for line in self.body.splitlines()}
        parts = (old.get(part) or part.encode(self.encoding, self._errors) for part in _LINE.split(text))
        return self.bom + b"".join(parts)

    def rewritten(self, text: str) -> bytes:
        """`text` with these line ends and in this encoding, or in UTF-8 if this one cannot hold it."""
        if line_end := re.search(r"\r\n?|\n", self.text):
            text = text.replace("\n", line_end[0])
        try:
            return self.encode(text)
        except UnicodeEncodeError:
            if "\ufffd" in self.text:  # Converting would lose the bytes that could not be read.
                raise BadInput(f"The file is neither UTF-8 nor {self.encoding}. Save it as UTF-8 first.") from None
            return text.encode()

    @property
    def _errors(self) -> str:
        return "surrogatepass" if self.encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"


def decode(data: bytes, encoding: str = "", *, western: bool = False) -> Decoded | None:
    """In the given encoding, or else in the likeliest. None for a binary file: as for git, one with an early NUL."""
    try:
        name = codecs.lookup(encoding or likeliest_encoding(data, western=western)).name.removesuffix("-sig")
        if name in ("utf-16", "utf-32"):  # Python would write these back in the machine's byte order.
            name += "-be" if data.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)) else "-le"
        bom = "\ufeff".encode(name) if name.startswith("utf") else b""
        body = data.removeprefix(bom)
        text = body.decode(name, "replace")
    except (LookupError, ValueError):
        raise BadInput(f"'{encoding}' is not an encoding. Use a name such as utf-8, cp1250 or shift_jis.") from None
    if not encoding and "\0" in text[:_START]:
        return None
    return Decoded(text, name, bom if len(body) < len(data) else b"", body)


def decode_labelled(data: bytes, label: str | None) -> str:
    """A page or a letter, as a browser reads it. Without a label that tells anything, it is read like a file."""
    import webencodings

    # Scripts call all their mail ASCII, and "replacement" stands for the encodings that browsers refuse to show.
    encoding = None if "ascii" in (label or "").lower() else webencodings.lookup(label or "")
    if encoding and encoding.name != "replacement":
        return str(webencodings.decode(data, encoding)[0])
    return data.decode(likeliest_encoding(data), "replace")


def likeliest_encoding(data: bytes, *, western: bool = False) -> str:
    """Unicode needs no guess. `western` has the detector prefer cp1252, as 0.1.0 did for the home's files."""
    unicode = json.detect_encoding(data)
    errors = "replace" if unicode in ("utf-8-sig", "utf-16", "utf-32") else "strict"  # These three have a BOM.
    try:
        # A long text may be only a file's start, cut within a character.
        codecs.getincrementaldecoder(unicode)(errors).decode(data, final=len(data) < _START)
    except UnicodeDecodeError:
        return _code_page(data, western)
    return unicode


def _code_page(data: bytes, western: bool) -> str:
    import webencodings

    if sys.version_info < (3, 15):
        from chardetng_py import detect

        western = western or not _IN_A_WORD.search(data)  # Unprompted, it takes the sign in "£5" for a Polish letter.
        name: str = detect(data, tld=b"uk" if western else None)
    else:  # for which chardetng has no build
        from chardet import EncodingEra, detect

        name = detect(data, encoding_era=EncodingEra.MODERN_WEB, max_bytes=len(data))["encoding"] or "cp1252"
    return str(known.codec_info.name) if (known := webencodings.lookup(name)) else name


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
