"""Print what has changed in a page's visible text since the last run."""

import argparse
import difflib
import re
import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.request import Request, urlopen

UNSEEN = {"script", "style", "template"}
INLINE = {"a", "b", "code", "em", "i", "small", "span", "strong", "sub", "sup", "td", "th"}


class VisibleText(HTMLParser):
    text = ""
    hidden = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.hidden = self.hidden or tag in UNSEEN
        self.text += " " if tag in ("td", "th") else "" if tag in INLINE else "\n"

    def handle_endtag(self, tag: str) -> None:
        self.hidden = self.hidden and tag not in UNSEEN
        self.text += "" if tag in INLINE else "\n"

    def handle_data(self, data: str) -> None:
        self.text += "" if self.hidden else re.sub(r"\s+", " ", data)


def read_lines(url: str) -> list[str]:
    with urlopen(Request(url, headers={"User-Agent": "famulus-watch"}), timeout=30) as response:
        text = response.read(10 * 2**20).decode(response.headers.get_content_charset() or "utf-8", "replace")
        if "html" in response.headers.get_content_type():
            (page := VisibleText()).feed(text)
            page.close()
            text = page.text
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("--state", type=Path, required=True, help="where the last text is kept")
    parser.add_argument("--match", default="", help="keep only lines that match this regular expression")
    options = parser.parse_args()
    try:
        lines = [line for line in read_lines(options.url) if re.search(options.match, line, re.IGNORECASE)]
    except (OSError, ValueError, LookupError, re.error) as error:
        sys.exit(f"Could not check {options.url}: {error}")
    if not lines:
        sys.exit("No line matches. The page may have changed its layout, or may need JavaScript.")
    if options.state.exists():
        changes = list(difflib.unified_diff(options.state.read_text("utf-8").splitlines(), lines, n=0, lineterm=""))
        sys.stdout.writelines(f"{line}\n" for line in changes[2:] if not line.startswith("@@"))
    else:
        print(f"First look: {len(lines)} lines saved.")
    options.state.parent.mkdir(parents=True, exist_ok=True)
    options.state.write_text("\n".join(lines), "utf-8")


if __name__ == "__main__":
    main()
