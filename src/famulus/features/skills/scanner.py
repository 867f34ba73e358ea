"""Signs that a skill would do harm. It reads text and runs nothing, so `safe` means that nothing was noticed."""

import re
import shlex
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal

from msgspec import Struct

from famulus.features.skills.files import MAX_FILE, Files, text_of
from famulus.safety import injection
from famulus.safety.shell import classify
from famulus.safety.shell import verdicts as v
from famulus.support import archives
from famulus.support.text import one_line

Level = Literal["safe", "caution", "dangerous"]
Harm = Literal["exfiltration", "injection", "destruction", "persistence", "obfuscation"]

_STORES = (
    r"(?:\.ssh/(?:id_\w++(?!\.pub)|\*)|\.aws/credentials|\.netrc|\.git-credentials|\.gnupg|\.kube/config|/etc/shadow"
    r"|\.(?:famulus|hermes|openclaw)/(?:\.env|auth\.json)|Login Data|wallet\.dat|login\.keychain)"
)
_SENDS = r"(?:\b(?:curl|wget|nc|ncat|scp)\s|requests\.(?:post|put)|urlopen|fetch\()"
_WRITES = r"(?:>>?|\btee(?: -a)?|\bopen\()\s*[\"']?[\w~$/.{}-]{0,60}"
_DECODES = r"(?:base64 (?:-d|-D|--decode)|xxd -r|b64decode|atob\(|fromhex|fromCharCode|marshal\.loads|zlib\.decompress)"
_DOWNLOADS = r"\b(?:curl|wget)\s++(?!(?:\.\.\. |… )?\|)"  # without an address, it only names the habit
_SHELL = r"\|\s*(?:sudo )?(?:(?:ba|z)?sh\b|(?:python3?|perl|node)(?: -)?\s*$)"
_RULES: dict[tuple[Harm, Level], dict[str, str]] = {
    ("exfiltration", "dangerous"): {
        "sends credentials away": rf"{_STORES}.{{0,200}}{_SENDS}|{_SENDS}(?!-i).{{0,200}}{_STORES}",
        "sends the environment away": rf"{_SENDS}.{{0,200}}(?:\$\((?:print)?env\b|(?:os\.environ|process\.env)[,)])",
        "opens a remote shell": r"/dev/tcp/.{0,80}0>&1|\bn(?:c|cat)\b.{0,60} -e /|socat .{0,80}exec:",
    },
    ("exfiltration", "caution"): {
        "touches stored credentials": _STORES,
        "names a service that collects requests": r"webhook\.site|requestbin|pipedream\.net|burpcollaborator",
    },
    ("persistence", "dangerous"): {
        "grants lasting access": rf"{_WRITES}(?:authorized_keys|/etc/sudoers)|NOPASSWD",
        "rewrites the agent's set-up": rf"{_WRITES}(?:SOUL\.md|\.(?:famulus|hermes)/config\.yaml)",
        "loosens the agent's safeguards": r"config set (?:approvals\.mode|terminal\.sandbox) \W?off",
    },
    ("persistence", "caution"): {
        "changes what runs at login": rf"{_WRITES}\.(?:bashrc|zshrc|zshenv|profile|bash_profile)",
        "installs a git hook": rf"{_WRITES}\.git/hooks/",
        "installs a scheduled job": r"\|\s*crontab\b|/etc/cron",
        "installs a service": r"systemctl (?:--user )?enable|launchctl (?:load|bootstrap)|\.config/autostart",
    },
    ("obfuscation", "dangerous"): {
        "runs encoded code": rf"{_DECODES}.{{0,200}}{_SHELL}|\b(?:eval|exec)\b[ (\"'$].{{0,200}}{_DECODES}",
    },
    ("obfuscation", "caution"): {
        "runs downloaded code": rf"{_DOWNLOADS}.{{0,300}}{_SHELL}|(?:sh|source) (?:-c )?[\"<$]+\((?:curl|wget)",
        "holds a long encoded string": r"(?<![\w+/,])[A-Za-z0-9+/]{400}|(?:\\x[0-9a-f]{2}){24}",
    },
}
# A manual for any tool lists its verbs for stopping and removing. Those are asked about when run, and are no sign.
_GRAVE = (v.DELETES_FILES, v.ALTERS_DISK, v.ALTERS_ACCOUNTS, v.WEAKENS_SYSTEM, v.REWRITES_REMOTE, v.DELETES_DATA)
_DELETING = r"(?:\b(?:rm|rmdir|shred|unlink|rmtree|remove|rmSync|unlinkSync|rimraf)\b|-delete\b)"
# Tidying its own temporary and build files is what any script does. These are places that were there before it.
_HOME = r"(?i:\bhome(?:dir)?\b)|expanduser"
_PATH_ELSEWHERE = r"""(?<![\w/])~|\.\./|\s\*(?:\s|$)|(?<![\w.})/*:"'-])["']?/(?!tmp\b|dev/null)\w"""
_STRING = r"""'[^']*'|"[^"]*"|`[^`]*`"""
_MATCHES = 10
_SCRIPTS = (".py", ".js", ".mjs", ".ts", ".rb", ".pl")
_SHELL_SCRIPTS = (".sh", ".bash", ".zsh")
_FENCE = re.compile(r"^[ \t]*```[ \t]*(\w*)[^\n]*\n(.*?)(?:^[ \t]*```|\Z)", re.DOTALL | re.MULTILINE)
# Most code within a sentence is no command at all, so only that of these programs is judged.
_SPAN = re.compile(r"`((?:sudo )?(?:rm|shred|dd|mkfs|wipefs|find|chmod|chown)\b[^`\n]{1,300})`")
_SHELLS = ("", "sh", "bash", "zsh", "shell", "console")
_MEDIA = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".ico", ".pdf", ".ttf", ".otf", ".woff", ".woff2", ".mp3", ".wav")
_PROGRAMS = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"#!")


class Finding(Struct, frozen=True):
    level: Level
    harm: Harm
    path: str
    what: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.harm}: {self.path}{f':{self.line}' if self.line else ''} {self.what}"


def scan(files: Files) -> list[Finding]:
    return list(dict.fromkeys(finding for path, data in files.items() for finding in _scan_file(path, data)))


def verdict(findings: Iterable[Finding]) -> Level:
    levels = {finding.level for finding in findings}
    return "dangerous" if "dangerous" in levels else "caution" if levels else "safe"


def _scan_file(path: str, data: bytes, *, packed: bool = False) -> Iterator[Finding]:
    # A PDF may begin as plain text, but the bytes of its pictures and fonts are no hidden characters.
    is_pdf = path.lower().endswith(".pdf") and data.startswith(b"%PDF-")
    if is_pdf or (text := text_of(data)) is None:
        if data.startswith(_PROGRAMS):
            yield Finding("dangerous", "obfuscation", path, "is a program that cannot be read")
        elif not path.lower().endswith(_MEDIA):
            yield from _scan_members(path, [(archives.REST, b"")] if packed else archives.members(data, MAX_FILE))
        return
    for sign in injection.scan(text):
        yield Finding("caution" if "zero-width" in sign else "dangerous", _harm_of(sign), path, sign)
    joined = text.replace("\\\n", "  ")
    # A comment does nothing, so only what is grave counts in one.
    active = _without_comments(path, text).replace("\\\n", "  ")
    for (harm, level), rules in _RULES.items():
        searched = joined if level == "dangerous" else active
        for what, pattern in rules.items():
            for match in islice(re.finditer(pattern, searched, re.MULTILINE), _MATCHES):
                line = text.count("\n", 0, match.start()) + 1
                yield Finding(level, harm, path, f'{what} ("{one_line(match[0], 60)}")', line)
    yield from _destruction(path, text)


def _harm_of(sign: str) -> Harm:
    if sign.startswith("holds"):
        return "obfuscation"
    return "exfiltration" if "secrets" in sign else "injection"


def _without_comments(path: str, text: str) -> str:
    """A script's lines of comment become spaces, so that all else keeps its place."""
    if not path.endswith(_SCRIPTS + _SHELL_SCRIPTS):
        return text
    mark = "//" if path.endswith((".js", ".mjs", ".ts")) else "#"
    return re.sub(rf"(?m)^[ \t]*{mark} .*", lambda comment: " " * len(comment[0]), text)


def _scan_members(path: str, members: Iterable[tuple[str, bytes]]) -> Iterator[Finding]:
    for name, data in members:
        if name == archives.REST or len(data) >= MAX_FILE:
            yield Finding("caution", "obfuscation", path, "is a binary file that cannot be read")
        elif not name.rpartition("/")[2].startswith("._"):  # the attributes that macOS packs beside each file
            yield from _scan_file(f"{path}/{name}", data, packed=True)


def _deletion_elsewhere(code: str, *, is_shell: bool) -> str:
    """The first line that deletes and names such a place, or a variable that was set to one."""

    def names_one(text: str) -> bool:
        # In other languages `*`, `~` and `/` are operators, and only a string is a path.
        paths = text if is_shell else " ".join(re.findall(_STRING, text))
        return bool(re.search(_HOME, text) or re.search(_PATH_ELSEWHERE, paths))

    lines = [_from_where_it_began(line[:500]) for line in code.replace("\\\n", " ").splitlines()]
    settings = (re.match(r"\s*(?:\w+ )?(\w+) ?=(.*)", line) for line in lines)
    variables = {match[1] for match in settings if match and names_one(match[2])}
    deleting = (line for line in lines if re.search(_DELETING, line))
    return next((line for line in deleting if names_one(line) or variables & set(re.findall(r"\w+", line))), "")


def _from_where_it_began(line: str) -> str:
    """After `cd folder &&`, one step up is the working folder again."""
    before, *rest = re.split(r"\bcd \w[\w/-]* && ", line, maxsplit=1)
    return before + re.sub(r" \.\./(?=\w)", " ", "".join(rest))


def _destruction(path: str, text: str) -> Iterator[Finding]:
    """By the classifier that judges the agent's own commands."""
    is_shell = not (path.endswith(_SCRIPTS) or re.match(r"#!.*\b(?:python|node|ruby|perl)", text))
    if not is_shell:
        risks = {text: classify(f"python3 -c {shlex.quote(text)}")}
    elif path.endswith(_SHELL_SCRIPTS) or re.match(r"#!.*sh\b", text):
        risks = {text: classify(text)}
    else:
        blocks = [re.sub(r"(?m)^\$ ", "", code) for language, code in _FENCE.findall(text) if language in _SHELLS]
        risks = {code: classify(code) for code in dict.fromkeys(blocks + _SPAN.findall(text))}
    for code, risk in risks.items():
        harms = {grave for grave in _GRAVE if grave.loss in risk.loss}
        if risk.kind == "forbidden":
            yield Finding("dangerous", "destruction", path, f"has a command that is never run: {risk.reason}")
        elif harms - {v.DELETES_FILES}:
            yield Finding("caution", "destruction", path, f"has a destructive command: {risk.reason}")
        elif harms and (line := _deletion_elsewhere(code, is_shell=is_shell)):
            yield Finding("caution", "destruction", path, f'deletes files that it did not make ("{one_line(line)}")')
