"""Stand-ins for `systemctl --user` and `launchctl`. They really start the service, with none of the caller's variables.

launchctl follows its manual and reports from Macs: `gui/UID` exists only while someone is at the desktop, an agent
loads only into a session type that it names, and `load` exits with 0 whatever happens.
"""

import os
import plistlib
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


def install(folder, *, desktop=True):
    """Puts both programs in the folder, which is returned, to go on PATH. Its file `calls` is their log."""
    folder.mkdir(exist_ok=True)
    for name in ("systemctl", "launchctl"):
        (folder / name).write_text(f'#!/bin/sh\nexec {sys.executable} -IS {__file__} "{folder}" {name} "$@"\n')
        (folder / name).chmod(0o755)
    (folder / "desktop").touch() if desktop else (folder / "desktop").unlink(missing_ok=True)
    return folder


def start(state, command, variables):
    stop(state)
    env = {name: os.environ[name] for name in ("HOME", "PYTHONPATH", "FAMULUS_NO_DISCOVERY") if name in os.environ}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    process = subprocess.Popen(command, env=env | variables, cwd="/", start_new_session=True, **streams)
    (state / "pid").write_text(str(process.pid))


def stop(state):
    with suppress(OSError):
        pid = int((state / "pid").read_text())
        (state / "pid").unlink()
        if b"gateway" in Path(f"/proc/{pid}/cmdline").read_bytes():
            os.kill(pid, signal.SIGTERM)


def systemctl(state, _user, verb, *words):
    if (state / "no-bus").exists():
        sys.exit("Failed to connect to bus: No medium found")
    if verb in ("start", "restart"):
        unit = Path(os.environ["HOME"], ".config/systemd/user", words[-1]).read_text().replace("%%", "%")
        settings = [(key, shlex.split(value)) for key, _, value in (line.partition("=") for line in unit.splitlines())]
        variables = dict(value[0].split("=", 1) for key, value in settings if key == "Environment")
        start(state, dict(settings)["ExecStart"], variables)
    elif verb == "disable" and "--now" in words:
        stop(state)


def launchctl(state, verb, *words):
    if verb in ("load", "unload"):
        return print("Load failed: 5: Input/output error", file=sys.stderr)
    domain, _, *label = next(word for word in words if not word.startswith("-")).split("/")
    loaded = state / f"loaded-{domain}"
    if domain == "gui" and not (state / "desktop").exists():
        sys.exit(f"{verb} failed: 125: Domain does not support specified action")
    if verb == "bootstrap":
        agent = plistlib.loads(Path(words[1]).read_bytes())
        session = "Aqua" if domain == "gui" else "Background"
        if loaded.exists() or session not in agent.get("LimitLoadToSessionType", "Aqua"):
            sys.exit("Bootstrap failed: 5: Input/output error")
        loaded.write_bytes(plistlib.dumps(agent))
    elif label and verb != "enable" and not loaded.exists():
        sys.exit(f'Could not find service "{label[0]}" in domain')
    if verb in ("bootstrap", "kickstart"):
        agent = plistlib.loads(loaded.read_bytes())
        start(state, agent["ProgramArguments"], agent["EnvironmentVariables"])
    elif verb == "bootout":
        loaded.unlink()
        stop(state)
    return None


if __name__ == "__main__":
    folder, program, *arguments = sys.argv[1:]
    with Path(folder, "calls").open("a") as calls:
        print(*arguments, file=calls)
    {"systemctl": systemctl, "launchctl": launchctl}[program](Path(folder), *arguments)
