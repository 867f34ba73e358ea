"""Programs that run another command."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from famulus.safety.shell import paths, verbs
from famulus.safety.shell import verdicts as v
from famulus.safety.shell.call import Call, Examiner, Finding, Script
from famulus.safety.shell.verdicts import Verdict

_PLAIN = {
    # Program: its options that take a value, and the number of operands before the command.
    "builtin": ("", 0),
    "busybox": ("", 0),
    "caffeinate": ("-t -w", 0),
    "chronic": ("", 0),
    "command": ("", 0),
    "exec": ("-a", 0),
    "nice": ("-n --adjustment", 0),
    "nohup": ("", 0),
    "setsid": ("", 0),
    "stdbuf": ("-i -o -e", 0),
    "time": ("-f -o --format --output", 0),
    "timeout": ("-s -k --signal --kill-after", 1),
    "unbuffer": ("", 0),
}
_WITH_EFFECTS = {
    "chroot": ("", 1),
    "chrt": ("", 1),
    "coproc": ("", 0),
    "entr": ("", 0),
    "fakeroot": ("", 0),
    "firejail": ("", 0),
    "flock": ("-w -E", 1),
    "ionice": ("-c -n -p", 0),
    "ltrace": ("-e -o -p", 0),
    "nsenter": ("-t --target", 0),
    "proxychains": ("-f", 0),
    "sshpass": ("-p -f", 0),
    "strace": ("-e -o -p -s", 0),
    "systemd-run": ("-p -u --unit", 0),
    "taskset": ("", 1),
    "torsocks": ("", 0),
    "unshare": ("", 0),
    "valgrind": ("", 0),
    "xvfb-run": ("-s -n", 0),
}
RUNNERS = {
    **dict.fromkeys(("uv", "poetry", "pipenv", "pdm", "hatch", "pipx", "pixi", "conda", "bundle"), ("run", "exec")),
    **dict.fromkeys(("npm", "pnpm", "yarn"), ("exec", "dlx", "x")),
}
"""The subcommands of each that are followed by a command."""
_AS_ANOTHER_USER = Verdict("unknown", "runs with another user's rights")
_SSH_VALUED = "-b -B -c -D -e -E -F -i -I -J -l -L -m -o -O -p -Q -R -S -w -W"
_EXEC_VALUED = "-e --env -u --user -w --workdir -n --namespace -c --container -v --volume -p --name --context -f"


def _prefix(call: Call) -> Iterator[Finding]:
    if call.program == "command" and call.args[:1] in (("-v",), ("-V",)):
        return
    if call.program in ("taskset", "chrt", "ionice") and call.args[:1] == ("-p",) and len(call.args) == 2:
        return  # with a process and no new value, they report
    valued, skipped = (_PLAIN | _WITH_EFFECTS).get(call.program, ("", 0))
    own, words = call.split(valued, skipping=skipped)
    if call.program in _WITH_EFFECTS or (call.program == "time" and own.has("-o --output")):
        yield v.NOT_UNDERSTOOD
    if words[:1] == ("-c",):
        yield Script(" ".join(words[1:]))
    elif words:
        yield call.running(words)


def _assigning(call: Call, words: tuple[str, ...]) -> Call:
    """The command in `NAME=value command`."""
    count = next((index for index, word in enumerate(words) if "=" not in word and word != "-"), len(words))
    return replace(call.running(words[count:]), variables=tuple(word.partition("=")[0] for word in words[:count]))


def _env(call: Call) -> Iterator[Finding]:
    own, words = call.split("-u -C -S --unset --chdir --split-string")
    yield from (Script(" ".join((text, *words))) for text in own.values("-S --split-string"))
    yield replace(_assigning(call, words), cwd=next(iter(own.values("-C --chdir")), call.cwd))


def _sudo(call: Call) -> Iterator[Finding]:
    own, words = call.split("-u -g -h -p -C -D -R -T -U --user --group --chdir")
    if own.has("-e --edit -s --shell -i --login -D --chdir") or not (words or own.has("-l --list")):
        yield _AS_ANOTHER_USER
    if words:
        # No checkpoint can undo what root writes, so the workspace counts as any other place.
        yield replace(
            _assigning(call, words),
            cwd=paths.locate(call, ".") if call.workspace else posixpath.join("$PWD", call.cwd),
            workspace="",
        )


def _su(call: Call) -> Iterator[Finding]:
    yield _AS_ANOTHER_USER
    yield from map(Script, call.values("-c --command"))
    if "--" in call.args:
        yield call.running(call.args[call.args.index("--") + 1 :])


def _xargs(call: Call) -> Iterator[Finding]:
    words = call.after_options(
        "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars --process-slot-var"
    )
    if words:
        yield replace(call.running((*words, "{}")), stdin="")


def _parallel(call: Call) -> Iterator[Finding]:
    yield v.NOT_UNDERSTOOD
    command, _, inputs = " ".join(call.after_options("-j -n -N -S -a -I --jobs --colsep")).partition(":::")
    yield Script(command or inputs or call.input)


def _joined(call: Call) -> Iterator[Finding]:
    """`eval` and `watch` hand their arguments to a shell."""
    yield Script(" ".join(call.after_options("-n --interval")))
    if any(re.search(r"[$`]", arg) for arg in call.args):
        is_unseen = any(source.program in ("curl", "wget", "base64") for source in call.sources)
        yield v.RUNS_UNSEEN if is_unseen else v.RUNS_CODE


def _later(call: Call) -> Iterator[Finding]:
    """Commands that are stored, to be run by something else."""
    if call.args in (("-l",), ("-p",)) or (call.program == "alias" and not any("=" in arg for arg in call.args)):
        return
    if call.program == "at" and call.has("-r -d"):
        yield v.REMOVES
    yield v.RUNS_CODE
    yield Script(call.input)
    yield from (Script(re.sub(r"^[\w.-]+=", "", arg)) for arg in call.operands() if " " in arg)


def _multiplexer(call: Call) -> Iterator[Finding]:
    looks = call.args[:1] in (("-ls",), ("-list",), ("capture-pane",), ("has-session",))
    yield v.READS if looks and ";" not in "".join(call.args) else verbs.judge(call, familiar=True)
    yield from (Script(arg) for arg in call.args if " " in arg)


def _remote_client(call: Call) -> Iterator[Finding]:
    """Programs that take commands for another machine in an argument, or on their input."""
    yield v.CHANGES_REMOTE
    texts = (call.input, *(arg for arg in call.args if " " in arg))
    if any(
        re.search(r"(^|[;\n]) *(m?rm|rmdir|m?delete|del|deltree) |--delete|state=(absent|stopped)", text)
        for text in texts
    ):
        yield v.REMOVES
    yield from (Script(text, remote=True) for text in texts)
    if call.program in ("ansible", "salt") and verbs.names_harmful_method(call.running(("", *call.args[1:]))):
        yield v.REMOVES


def _ssh(call: Call) -> Iterator[Finding]:
    if call.args == ("-V",) or (call.options == ("-Q",) and len(call.args) == 2):
        return
    own, from_host = call.split(_SSH_VALUED)
    more, command = call.running(from_host).split(_SSH_VALUED)  # options may follow the host too
    own = call.running((*own.words, *more.args))
    if not command or own.has("-L -R -D -F -E -w") or re.search(r"(?i)command|provider", " ".join(own.args)):
        yield v.CHANGES_REMOTE
    if any(map(paths.names_credentials, call.sources)):
        yield v.LEAKS
    yield Script(" ".join(command) or "sh", remote=True, stdin=call.input)


def _container(call: Call) -> Iterator[Finding]:
    operands = call.operands(_EXEC_VALUED)
    verb = next((word for word in operands[:2] if word in ("exec", "run", "shell", "rsh")), "")
    if not verb:
        replaced = "replace" in operands and call.has("--force")
        if call.args[:2] in (("auth", "can-i"), ("compose", "config")) or operands[:1] in (["port"], ["logcat"]):
            yield v.CHANGES_REMOTE if call.has("-c -o -f --output") else v.READS
        else:
            yield v.STOPS if replaced else verbs.judge(call, familiar=True)._replace(local=False)
        return
    rest = call.running(call.args[call.args.index(verb) :])
    own, command = rest.split(_EXEC_VALUED, skipping=verb != "shell")
    if "--" in rest.args:
        command = rest.args[rest.args.index("--") + 1 :]
    if verb != "exec" or not command or own.has("-e --env --env-file"):
        yield v.CHANGES_REMOTE
    if verb == "shell":
        yield Script(" ".join(command), remote=True)
    elif verb != "run" or own.has("-v --volume --mount --privileged"):  # else it can only harm a new container
        yield call.running(command, remote=True)


def project_runner(call: Call) -> Iterator[Finding]:
    yield v.RUNS_CODE
    words = call.after_options("-p -n --package --from --with --python --extra --group --project")
    if words:
        program = re.sub(r"(?<=.)@.*", "", words[0])
        yield call.running((f"./{program}", *words[1:]))  # if we do not know it, it is the project's own


EXAMINERS: dict[str, Examiner] = {
    " ".join(_PLAIN | _WITH_EFFECTS): _prefix,
    "env": _env,
    "sudo doas pkexec run0": _sudo,
    "su runuser sg script": _su,
    "xargs": _xargs,
    "parallel": _parallel,
    "eval watch": _joined,
    "trap alias at batch hyperfine": _later,
    "tmux screen": _multiplexer,
    "ssh mosh autossh": _ssh,
    "ftp sftp lftp ncftp smbclient ansible salt pssh parallel-ssh pdsh clush": _remote_client,
    "docker podman nerdctl kubectl oc lxc incus adb multipass crictl": _container,
    "npx bunx pnpx uvx": project_runner,
}
