"""Programs that speak HTTP or copy files between machines."""

import re
from collections.abc import Iterator
from itertools import filterfalse

from famulus.safety.shell import paths, verbs
from famulus.safety.shell import verdicts as v
from famulus.safety.shell.call import Call, Examiner, Finding
from famulus.safety.shell.sql import HARMFUL_QUERY

_METHODS = ("GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE", "PURGE")
_HARMFUL_URL = re.compile(r"[/=_](delete|destroy|purge|drop|wipe|truncate|flush|shutdown|terminate)(?![a-z])", re.I)
_DELETING_ACTION = re.compile(r"[?&](action|cmd|op)=(delete|destroy|purge|terminate)", re.I)
_DELETING_BODY = re.compile(r'^\{ ?"delete"|"action": ?"delete"|\bmutation\b[^{]{0,200}\{\s*(delete|remove)', re.I)
_LOOPBACK = re.compile(r"(https?://)?(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/|$)")
_CURL_SENDS = (
    "-d -F -T --data --data-raw --data-binary --data-urlencode --data-ascii --form --form-string --json --upload-file"
)


def _orders_deletion(body: str) -> bool:
    return bool(HARMFUL_QUERY.match(body) or _DELETING_BODY.search(body[:2000]))


def _request(call: Call, methods: list[str], *, sends: bool) -> Iterator[Finding]:
    methods = [method.upper() for method in methods]
    urls = [arg for arg in call.args if re.match(r"https?://|localhost|[\w-]+((\.[\w-]+)+[:/]|:\d+/)", arg)]
    if (
        "DELETE" in methods
        or "PURGE" in methods
        or any(map(_DELETING_ACTION.search, filterfalse(_LOOPBACK.match, urls)))
    ):
        yield v.REMOVES
    elif sends or not set(methods) <= {"GET", "HEAD", "OPTIONS"}:
        if urls and all(map(_LOOPBACK.match, urls)) and not call.has("--unix-socket"):
            yield v.NOT_UNDERSTOOD  # trying out one's own server
        else:
            deletes = any(map(_HARMFUL_URL.search, urls)) or any(map(_orders_deletion, call.args))
            yield v.REMOVES if deletes else v.CHANGES_REMOTE
        if any(map(paths.names_credentials, (call, *call.sources))):
            yield v.LEAKS
    elif any(re.search(r"\$\(|`", arg) or _HARMFUL_URL.search(arg.partition("?")[2]) for arg in call.args):
        yield v.CHANGES_REMOTE


def _curl(call: Call) -> Iterator[Finding]:
    # Apart, so that the letters of `-XPOST` are not taken for options.
    call = call.running(tuple(part for word in call.words for part in re.split(r"(?<=^-[XHoAu])(?=.)", word)))
    yield from _request(call, call.values("-X --request"), sends=call.has(_CURL_SENDS))
    outputs = call.values("-o -D -c --output --dump-header --cookie-jar --output-dir --trace --trace-ascii --stderr")
    yield from (paths.writing(call, path) for path in outputs)
    if call.has("-O --remote-name --remote-name-all"):
        yield paths.writing(call, ".", replaces=False)
    if call.has("-K -Q --config --quote") or any(re.match(r"(gopher|dict|telnet|smtps?)://", arg) for arg in call.args):
        yield v.NOT_UNDERSTOOD


def _wget(call: Call) -> Iterator[Finding]:
    yield from _request(
        call, call.values("--method"), sends=call.has("--post-data --post-file --body-data --body-file")
    )
    outputs = call.values("-O -P --output-document --directory-prefix") or ([] if call.has("--spider") else ["."])
    yield from (paths.writing(call, path) for path in (*outputs, *call.values("-o --output-file")))
    if call.has("-e --execute --use-askpass --config"):
        yield v.NOT_UNDERSTOOD


def _httpie(call: Call) -> Iterator[Finding]:
    operands = call.operands("-a -o --auth --output")
    methods = [word for word in operands[:1] if word.upper() in _METHODS]
    has_fields = any(re.match(r"[\w\[\].-]*(:?=(?!=)|@)", item) for item in operands[len(methods) + 1 :])
    yield from _request(
        call,
        methods,
        sends=has_fields or bool(call.sources or call.stdin) or call.has("--raw") or (not methods and call.has("-f")),
    )
    here = ["."] if call.has("-d --download") else []
    yield from (paths.writing(call, path) for path in call.values("-o --output") or here)


def _forge(call: Call) -> Iterator[Finding]:
    if call.args[:1] == ("api",) or call.args[:1] == ("rest",):
        sends = call.has("-f -F --field --raw-field --input --body")
        yield from _request(call, call.values("-X -m --method"), sends=sends)
    elif call.args[:2] == ("repo", "archive") or ("edit" in call.args and "public" in call.values("--visibility")):
        yield v.STOPS if "archive" in call.args else v.PUBLISHES
    else:
        verdict = v.READS if call.args[1:2] == ("checks",) else verbs.judge(call, familiar=True)
        yield v.FORCES if verdict == v.NOT_UNDERSTOOD and verbs.is_forced(call) else verdict


def _copy(call: Call) -> Iterator[Finding]:
    operands = call.operands("-e -i -P -o --exclude --include" if call.program == "scp" else "-e --exclude --include")
    is_remote = any(map(paths.is_remote, operands[-1:]))
    if call.program == "rsync" and call.has("-n --dry-run --list-only") and not call.has("-e --rsh --rsync-path"):
        return
    if any(option.startswith(("--del", "--remove-s")) for option in call.options):
        yield v.DELETES_FILES._replace(local=not is_remote)
    if is_remote and paths.names_credentials(call.running((call.program, *operands))):
        yield v.LEAKS
    if any(map(paths.is_remote, operands)) or call.has("-e --rsh"):
        yield v.CHANGES_REMOTE
    if not is_remote:
        yield from (paths.writing(call, path) for path in operands[-1:])


def _socket(call: Call) -> Iterator[Finding]:
    if call.has("-e --exec --sh-exec") or any(arg.lower().startswith(("exec:", "system:")) for arg in call.args):
        yield v.OPENS_SHELL
    elif any(map(paths.names_credentials, call.sources)):
        yield v.LEAKS
    elif verbs.gives_harmful_orders(call.input):
        yield v.DELETES_DATA
    elif not call.has("-z") or call.has("-c"):
        yield v.CHANGES_REMOTE


EXAMINERS: dict[str, Examiner] = {
    "curl curlie": _curl,
    "wget wget2": _wget,
    "http https xh xhs": _httpie,
    "gh glab az": _forge,
    "rsync scp": _copy,
    "nc ncat netcat socat": _socket,
}
