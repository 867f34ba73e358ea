"""Follows a command into everything that it runs, and reports the worst finding."""

import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from famulus.core.risk import KINDS, Risk
from famulus.safety.shell import paths, syntax
from famulus.safety.shell import verdicts as v
from famulus.safety.shell.call import Call, Finding, Script
from famulus.safety.shell.knowledge import examine
from famulus.safety.shell.programs.databases import loads_dump
from famulus.safety.shell.programs.interpreters import FETCHERS
from famulus.safety.shell.verdicts import Verdict
from famulus.support.text import one_line

_CONTROLS = re.compile("[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n|$)")
_URL = re.compile(r"://(?:([^\s/@]{1,256})@)?([^\s/:'\"?#]{1,256})|^[\w.-]{1,64}@([^\s/:]{1,256}):")
_LIKE_LATIN = set("аеорсухіјѕԁһӏԛԝοανρικυɡıօս")
_LONGEST = 128 * 1024
_DEEPEST = 16
_MOST_FINDINGS = 10_000
_SYSTEM_FOLDERS = ("", "/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin")
_READS_OUTSIDE = re.compile(
    rf"({'|'.join(FETCHERS)}|curlie|wget2|w3m|e?links|yt-dlp|gh|glab|git clone|himalaya|mutt)( |$)"
)
_SILENT = re.compile(r":|true|cat /dev/null|(echo|printf)( -n)? ?")
_STEERING_VARIABLES = re.compile(
    r"PATH|ENV|HOME|PS4|SHELL\w*|PROMPT_COMMAND|(BASH|LD|DYLD|LESS|XDG|PYTHON|PERL|RUBY|NODE)_?(?!ENV$)\w+|BASH_ENV"
    r"|GIT_(?!AUTHOR|COMMITTER)\w+|\w*(PAGER|EDITOR|VISUAL|BROWSER|ASKPASS|CONFIG|CONFIG_PATH|_OPTIONS|_HOME)"
)


def classify(command: str, workspace: str = "", *, cwd: str = "", trusted: Sequence[str] = ()) -> Risk:
    """With `workspace`, absolute paths inside that folder count as inside it. `cwd` is where the shell stands.

    What a simple command does itself is left out of account if it matches a `trusted` glob.
    """
    findings: list[Finding] = [v.TOO_COMPLEX if len(command) > _LONGEST else Script(command)]
    if hides_text(command):
        findings.append(v.DISGUISED)
    return _Inquiry(Call((), cwd=cwd, workspace=workspace.rstrip("/")), trusted).risk(command, findings)


class _Inquiry:
    def __init__(self, top: Call, trusted: Sequence[str]) -> None:
        self._trusted = trusted
        self._top = top
        self._verdicts: list[tuple[Verdict, Call]] = []
        self._parts: dict[str, None] = {}
        self._findings_left = _MOST_FINDINGS
        self._text_left = 3 * _LONGEST

    def risk(self, subject: str, findings: Iterable[Finding]) -> Risk:
        self._follow(findings, self._top, 0)
        worst, call = max(
            self._verdicts,
            key=lambda pair: (KINDS.index(pair[0].kind), not pair[0].local),
            default=(v.READS, self._top),
        )
        shown = " ".join(call.words or (" ".join(redirect) for redirect in call.redirects))
        who = f"`{one_line(shown, 60)}`" if shown and worst.kind != "read" else "It"
        losses = dict.fromkeys(
            verdict.loss for verdict, _ in self._verdicts if verdict.loss and verdict.kind == worst.kind
        )
        local = all(verdict.local or verdict.kind == "read" for verdict, _ in self._verdicts)
        fetches = any(map(_READS_OUTSIDE.match, self._parts)) or (
            worst.kind not in ("read", "write") and re.search(r"(?i)https?://", subject) is not None
        )  # code that was not examined is taken to fetch the URLs that it is given
        reason, parts = f"{who} {worst.does}.", tuple(self._parts)
        return Risk(worst.kind, subject, reason, " ".join(losses), local, fetches=fetches, parts=parts)

    def _follow(self, findings: Iterable[Finding], outer: Call, depth: int) -> None:
        for finding in findings:
            self._findings_left -= 1
            if depth > _DEEPEST or self._findings_left < 0 or self._text_left < 0:
                self._verdicts.append((v.TOO_COMPLEX, self._top))
                return
            if isinstance(finding, Verdict):
                self._verdicts.append((_elsewhere(finding) if outer.remote else finding, outer))
            elif isinstance(finding, Script):
                self._text_left -= len(finding.text)
                remote = outer.remote or finding.remote
                inner = Call((), stdin=finding.stdin, cwd=outer.cwd, workspace=outer.workspace, remote=remote)
                self._follow(syntax.parse(finding.text, inner), inner, depth + 1)
            else:
                if finding.words:
                    self._parts[" ".join((finding.program, *finding.args))] = None
                self._follow(_surroundings(finding), finding, depth + 1)
                self._follow(self._own_findings(finding, outer), finding, depth + 1)

    def _own_findings(self, call: Call, outer: Call) -> Iterator[Finding]:
        if not call.words:
            return
        # A glob for a wrapper covers the command inside only if it names it, as `sudo reboot` does and `sudo *` not.
        is_trusted = any(
            _matches(call, glob) or (call.program in glob.split()[1:] and _matches(outer, glob))
            for glob in self._trusted
        )
        yield from (finding for finding in examine(call) if not (is_trusted and isinstance(finding, Verdict)))
        if posixpath.dirname(call.words[0]) not in _SYSTEM_FOLDERS and not is_trusted:
            yield v.RUNS_CODE  # it only shares its name with a program that we know


def _matches(call: Call, glob: str) -> bool:
    """A wildcard in a path stands for one word, which stays below that path."""
    text = " ".join(call.words)
    strays = len(call.words) != len(glob.split()) or re.search(r"\.\./|/\.\.|[$`]", text)
    if strays and re.search(r"/\S*[*?]", glob):
        return False
    return not call.computed and (fnmatchcase(text, glob) or fnmatchcase(f"{text} ", glob))


def _surroundings(call: Call) -> Iterator[Finding]:
    read_into = call.args if call.program in ("read", "mapfile", "readarray", "getopts") else ()
    if any(map(_STEERING_VARIABLES.fullmatch, (*call.variables, *read_into))):
        yield Verdict("unknown", "sets a variable that changes which code runs")
    for operator, target in call.redirects:
        if target.startswith(("/dev/tcp/", "/dev/udp/")):
            yield v.OPENS_SHELL if operator == ">&" else v.CHANGES_REMOTE
        elif operator == "<" and any(loads_dump(source, target) for source in call.sources):
            yield v.DELETES_DATA
        elif ">" in operator and not (operator == ">&" and target.isdigit()):
            yield paths.writing(call, target, replaces=">>" not in operator)
            empties = ">>" not in operator and all(_SILENT.fullmatch(" ".join(source.words)) for source in call.sources)
            if empties and not call.words and paths.is_outside(call, target):
                yield v.OVERWRITES
    if paths.names_credentials(call):
        yield v.READS_SECRETS
    if call.program not in ("echo", "printf", "grep", "rg") and any(map(imitates_host, call.args)):
        yield v.LOOK_ALIKE


def _elsewhere(verdict: Verdict) -> Verdict:
    """No checkpoint or sandbox reaches another machine."""
    if verdict.kind == "read":
        return verdict
    return v.CHANGES_REMOTE if verdict.kind == "write" else verdict._replace(local=False)


def hides_text(command: str) -> bool:
    """Whether it holds escapes or direction marks, with which a terminal would show something else."""
    return _CONTROLS.search(command) is not None


def imitates_host(word: str) -> bool:
    """As with a Cyrillic letter in `github.com`, or `https://github.com@elsewhere.example`."""
    for user, url_host, ssh_host in _URL.findall(word):
        if re.fullmatch(r"[\w.-]+\.(com|org|net|io|dev)", user):
            return True
        if any(map(_imitates_latin, (url_host or ssh_host).lower().split("."))):
            return True
    return False


def _imitates_latin(label: str) -> bool:
    if label.startswith("xn--"):
        try:
            label = label[4:].encode().decode("punycode")
        except UnicodeError:
            return True
    foreign = {letter for letter in label if not letter.isascii()}
    if any(
        unicodedata.category(letter) == "Cf" or unicodedata.normalize("NFKC", letter).isascii() for letter in foreign
    ):
        return True
    mixed = re.search("[a-z]", label) and re.search("[\u0370-\u058f]", label)
    return bool(mixed or (foreign and foreign <= _LIKE_LATIN and len(label) > 3))
