"""Print each group of identical files under a folder as a line of JSON, largest first. It changes nothing."""

import hashlib
import json
import os
import sys
from collections import defaultdict
from pathlib import Path


def checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()


def main() -> None:
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_dir():
        sys.exit("Usage: copies.py FOLDER")
    by_size = defaultdict(list)
    for parent, folders, names in os.walk(sys.argv[1]):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            if path.is_file() and not path.is_symlink() and (size := path.stat().st_size):
                by_size[size].append(path)
    for size, paths in sorted(by_size.items(), reverse=True):
        groups = defaultdict(list)
        for path in sorted(paths, key=lambda path: path.stat().st_mtime) if len(paths) > 1 else ():
            try:
                groups[checksum(path)].append(str(path))
            except OSError as error:
                print(f"Skipped {path}: {error.strerror}", file=sys.stderr)
        for group in groups.values():
            if len(group) > 1:
                print(json.dumps({"bytes": size, "files": group}))


if __name__ == "__main__":
    main()
