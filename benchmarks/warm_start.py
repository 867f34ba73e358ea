"""A local model's time from launch to its first token: in a new home, and again once its server has stopped.

Usage: warm_start MODEL.gguf [LAUNCHES]. It runs `famulus -z`, with the reply limited to one token. The model's file is
in the system's cache throughout, so the cold launch does not pay for the disk.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from famulus.support.posix.locks import is_locked

QUESTIONS = ("What is the capital of France?", "What is the capital of Japan?", "Who wrote Hamlet?")


def launch(home, work, question):
    env = os.environ | {"FAMULUS_HOME": str(home)}
    command, began = [sys.executable, "-m", "famulus", "-z", question], time.perf_counter()
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=work, env=env, **pipes) as process:
        answered = process.stdout.read(1)
        seconds = time.perf_counter() - began
        errors = process.communicate()[1]
    if not answered:
        sys.exit(errors.decode())
    while any(map(is_locked, home.glob("run/llama-*/keeper"))):
        time.sleep(0.05)
    readings = re.findall(r"prompt eval time = +([\d.]+) ms / +(\d+) tokens", (home / "logs/llama.log").read_text())
    reading, tokens = sum(float(ms) for ms, _ in readings) / 1000, sum(int(count) for _, count in readings)
    print(f"{seconds:6.2f} s, of which {reading:.2f} s to read {tokens:,} tokens")
    return seconds


def main(model, launches="3"):
    file = Path(model).absolute()
    with file.open("rb") as stream:
        while stream.read(1 << 24):
            pass
    with tempfile.TemporaryDirectory() as folder:
        home, work = Path(folder, "home"), Path(folder, "work")
        home.mkdir()
        work.mkdir()
        settings = {"model": {"provider": "local", "default": str(file), "keep_loaded": 0, "max_tokens": 1}}
        (home / "config.yaml").write_text(json.dumps(settings))
        print("Cold: ", end="", flush=True)
        cold, later = launch(home, work, QUESTIONS[0]), []
        for number in range(1, int(launches) + 1):
            print("Again:", end="", flush=True)
            later.append(launch(home, work, QUESTIONS[number % len(QUESTIONS)]))
    print(
        f"Cold to second launch: {cold / later[0]:.1f} to 1. To the median: {cold / statistics.median(later):.1f} to 1"
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
