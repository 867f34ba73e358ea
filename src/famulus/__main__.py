"""The `famulus` command."""

import gc
import io
import sys


def main() -> None:
    if sys.argv[1:] in (["--version"], ["-V"]):
        from famulus.core.version import __version__

        print(f"famulus {__version__}")
        return
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a cron job's locale is often plain ASCII
            stream.reconfigure(encoding="utf-8" if stream.encoding == "ascii" else None, errors="replace")
    gc.disable()  # importing makes many objects and next to no garbage
    from famulus.ui.cli.root import root

    gc.freeze()
    gc.enable()
    try:
        root(prog_name="famulus")
    finally:
        gc.freeze()  # or Python would search all of them for garbage, several times, before it exits


if __name__ == "__main__":
    main()
