"""OpenClaw's Markdown notes, as entries of memory."""

import re
from collections.abc import Iterator
from pathlib import Path

from famulus.features.memory.files import split
from famulus.migrate.model import Imported
from famulus.migrate.reading import children, text_in


def read(found: Imported, workspace: Path) -> None:
    """The curated file comes first and then the days, latest first, since what does not fit is archived."""
    days = []
    for path in children(workspace / "memory", found.report, "memory"):
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if file.suffix.lower() == ".md":
                days.append(file)
            elif not file.is_dir():
                found.report.add("left", "memory", file.name, "It is not a Markdown note.")
    curated = [(workspace / name, "") for name in ("MEMORY.md", "memory.md")]
    found.memory["memory"] = _entries(found, [*curated, *((day, day.stem) for day in reversed(days))])
    found.memory["user"] = _entries(found, [(workspace / "USER.md", "")])


def _entries(found: Imported, files: list[tuple[Path, str]]) -> list[str]:
    """An entry starts with its day and its headings, which it would lose its sense without."""
    entries: dict[str, str] = {}
    for path, day in files:
        for headings, item in _items(text_in(path, found.report, "memory")):
            label = ", ".join(dict.fromkeys(filter(None, (day, *headings))))
            words = " ".join(item.casefold().split())
            is_field = re.match(r"\W*\w[\w ]{0,20}:", words)  # "Status: done" means something else under each heading
            entries.setdefault(f"{label} {words}" if is_field else words, f"{label}: {item}" if label else item)
    return [part for entry in entries.values() for part in split(entry)]


def _items(text: str) -> Iterator[tuple[list[str], str]]:
    """Each paragraph, table, code block and outermost list item, with the headings above it but not the title."""
    from markdown_it import MarkdownIt

    lines, headings = text.split("\n"), dict[int, str]()
    tokens = MarkdownIt("commonmark").enable("table").disable("inline").parse(text)
    for index, token in enumerate(tokens):
        if token.type == "heading_open" and token.level == 0:
            level = int(token.tag[1])
            headings = {depth: name for depth, name in headings.items() if depth < level}
            headings[level] = "" if level == 1 and index == 0 else tokens[index + 1].content
        elif token.map and (token.type, token.level) == ("list_item_open", 1):
            item = re.sub(r"^\s*([-*+]|\d+[.)])\s*", "", "\n".join(lines[slice(*token.map)])).strip()
            if item:
                yield list(headings.values()), item
        elif token.map and token.level == 0 and token.type not in ("hr", "bullet_list_open", "ordered_list_open"):
            block = "\n".join(lines[slice(*token.map)]).strip()
            yield list(headings.values()), " ".join(block.split()) if token.type == "paragraph_open" else block
