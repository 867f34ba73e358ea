"""Choosing the reader for a document, and explaining its failures. This runs in the parsing process."""

import io
import zipfile

import anydoc

from famulus.core.errors import BadInput, FamulusError
from famulus.support.documents import MAX_CHARACTERS, OLE, has_suffix, is_letter, is_pdf

_MAX_UNPACKED = 200 * 2**20
_EXPORT = "Export the part that is needed, or take it out with a command."


def convert(name: str, data: bytes, depth: int = 0) -> str | None:
    """`depth` counts the letters that this document is attached to."""
    try:
        text = _read(name, data, depth)
    except anydoc.ResourceLimitError as error:
        raise BadInput(f"{name} is too large to read ({error}). {_EXPORT}") from error
    except anydoc.EncryptedError as error:
        raise BadInput(f"{name} has a password. Ask for a copy without one.") from error
    except (FamulusError, MemoryError):
        raise
    except Exception as error:  # The parsers raise every kind of error on a damaged file.
        raise BadInput(f"{name} is damaged or has a password ({error}). Ask for a plain copy of it.") from error
    if text is None:
        return None
    if len(text) > MAX_CHARACTERS:
        return f"{text[:MAX_CHARACTERS]}\n[Only the first {MAX_CHARACTERS:,} characters were read.]"
    return text.strip() or "[It holds no text.]"


def _read(name: str, data: bytes, depth: int) -> str | None:
    if is_pdf(data):
        from famulus.support.documents import pdf

        return pdf.read(data)
    kind = anydoc.format_from_bytes(data)
    if kind is None and (is_letter(name) or _is_outlook(data)):
        from famulus.support.documents import mail

        return mail.read(data, lambda name, data: convert(name, data, depth + 1) if depth < 3 else None)
    if kind is None:
        if data.startswith(OLE) and "EncryptedPackage".encode("utf-16-le") in data:
            raise anydoc.EncryptedError
        if has_suffix(name):
            raise ValueError("its content is not what its name says, or it was cut short")
        return None
    if data.startswith(b"PK"):
        members = zipfile.ZipFile(io.BytesIO(data)).infolist()
        if sum(member.file_size for member in members) > _MAX_UNPACKED:
            raise BadInput(f"{name} unpacks to more than {_MAX_UNPACKED // 2**20} MB. {_EXPORT}")
    from famulus.support.documents import office

    return office.read(data, kind)


def _is_outlook(data: bytes) -> bool:
    return data.startswith(OLE) and "__properties_version1.0".encode("utf-16-le") in data
