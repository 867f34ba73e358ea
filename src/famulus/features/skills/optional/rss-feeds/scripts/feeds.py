"""Print the items of RSS and Atom feeds that have not been seen, as lines of JSON."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.request import Request, urlopen
from xml.etree import ElementTree


def items(url: str) -> Iterator[dict[str, str]]:
    with urlopen(Request(url, headers={"User-Agent": "famulus-feeds"}), timeout=30) as response:
        root = ElementTree.fromstring(response.read(10 * 2**20))
    for entry in (*root.iterfind(".//{*}item"), *root.iterfind(".//{*}entry")):
        fields: dict[str, str] = {}
        for child in entry:
            if child.get("rel", "alternate") == "alternate":
                text = child.get("href") or " ".join("".join(child.itertext()).split())
                fields.setdefault(child.tag.rpartition("}")[2], text)
        title, link = fields.get("title", ""), fields.get("link", "")
        date = fields.get("pubDate") or fields.get("published") or fields.get("updated", "")
        yield {
            "id": fields.get("guid") or fields.get("id") or link or title,
            "title": title,
            "link": link,
            "date": date,
        }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("urls", nargs="+")
    parser.add_argument("--seen", type=Path, help="a file of the ids that were printed before")
    options = parser.parse_args()
    seen = set(options.seen.read_text("utf-8").splitlines()) if options.seen and options.seen.exists() else set()
    status = 0
    for url in options.urls:
        try:
            for item in items(url):
                if (key := f"{url} {item.pop('id')}") not in seen:
                    seen.add(key)
                    print(json.dumps(item, ensure_ascii=False))
        except (OSError, ValueError, ElementTree.ParseError) as error:
            print(f"Could not read {url}: {error}", file=sys.stderr)
            status = 1
    if options.seen:
        options.seen.parent.mkdir(parents=True, exist_ok=True)
        options.seen.write_text("\n".join(sorted(seen)), "utf-8")
    return status


if __name__ == "__main__":
    sys.exit(main())
