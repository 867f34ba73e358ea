"""Shells and interpreters, with the code that the command line gives them."""

import re
from collections.abc import Iterator

from famulus.safety.shell import paths, verbs
from famulus.safety.shell import verdicts as v
from famulus.safety.shell.call import Call, Examiner, Finding, Script
from famulus.safety.shell.rules import words
from famulus.safety.shell.sql import HARMFUL_QUERY

_LONGEST = 500
_STRING = r"""'[^'\\\n]*+'|"(?:[^"\\\n{]|\\[nt])*+\""""
_PLAIN = r"\d++|\[-?\d*+\]|[ (),;.+*=!-]|[<>](?=[ =\d])"
_BODY = r"(?:(?!\(\W{0,2}\{|[$@#]\{|[$@]\w++[\[{])[^/\\\n]|\\[^\n])*+"  # of a regular expression, holding no code
_PATTERN = rf"(?:(?<![^ ;])s/{_BODY}/{_BODY}/[gi]*+|(?:^|(?<=if )|(?<=unless )|(?<=~ ))/{_BODY}/i?)(?!\w)"
_NAMES = {
    "python": words(
        """print import len sum min max round abs hex bin oct int float str range sorted list ord chr divmod pow sys
        version version_info executable path platform prefix maxsize stdin read os getcwd cpu_count name time"""
    ),
    "node": words(
        """console log process version versions platform arch cwd Math PI random floor round sqrt max min Date now new
        toISOString JSON stringify toString length"""
    ),
    "ruby": words("puts print p RUBY_VERSION RUBY_PLATFORM Time now to_i to_s upcase downcase reverse size length sum"),
    "perl": words("print say if unless and or not eq ne length uc lc reverse scalar join chomp time localtime exit"),
    "php": words("echo phpversion PHP_VERSION PHP_EOL PHP_OS date time strlen md5 sha1 strtoupper"),
}
FETCHERS = ("curl", "wget", "http", "https", "xh", "fetch", "aria2c", "nc", "ncat", "lynx")
_DECODERS = ("base64", "base32", "xxd", "openssl", "rev", "uudecode", "gunzip", "zcat")
_DELETION = re.compile(
    r"\b(rmtree|remove_tree|removedirs|rmdir(Sync)?|unlink(Sync)?|rmSync|rm_rf?|rm_f|rimraf|send2trash)\b"
    r"|\b(Remove-[A-Z]\w+|Clear-(Content|Disk|RecycleBin|EventLog)|(Format|Initialize)-(Volume|Disk))\b|^truncate\b"
    r"|\b(os|fs|fsp|promises|Deno|File|FileUtils|Dir|file)(['\"]\))?\.(remove(Sync|All)?|rm|delete|truncate)\b"
    r"|\bfrom os import [\w, ]{0,80}\bremove\b"
)
_REMOTE_DELETION = re.compile(
    r"\b(requests|httpx|axios)\.delete\(|\.(delete_(bucket|objects?|many)|terminate_instances|drop_(all|database)|flush(all|db))\("
    r"|\.(delete|destroy)_all\b|\.objects\.[^;\n]{0,200}\.delete\(\)"
    r"|\bmethod ?[:=] ?['\"]DELETE"
)
_STARTS_COMMAND = re.compile(
    r"\b(?:system|popen|Popen|run|call|check_call|check_output|getoutput|exec|execSync|execFileSync|spawn|spawnSync|"
    r"shell_exec|passthru|execute|do shell script)[( ]\s{0,40}(?:command=)?"
    r"""(?:\[([^\]]{1,2000})\]|f?"([^"]{1,2000})"|f?'([^']{1,2000})')(?:, ?\[([^\]]{1,2000})\])?"""
)
_EVALUATES = re.compile(r"\b(exec|eval|iex|Invoke-Expression) ?\(")
_OBTAINS = re.compile(r"urlopen|requests\.get|b64decode|fromhex|atob\(|fetch\(|DownloadString|file_get_contents\(.http")
_APPLESCRIPT_HARM = re.compile(r"\b(delete|empty|erase|remove|shut down|restart|log out|saving no|to (the )?trash)\b")
_WRITTEN = re.compile(
    r"""\bopen\(['"]([/~][^'"]{1,200})['"], ?['"]w"""
    r"""|(?:writeFile(?:Sync)?|File\.write|file_put_contents)\(['"](/[^'"]{1,200})"""
)
_INLINE = {"php": "-r", "node": "-e -p --eval --print", "perl": "-e -E", "pwsh": "-c -Command", "python": "-c"}


def only_prints(language: str, code: str) -> bool:
    """Whether it is a one-liner that only computes and prints. Every token must be a known one."""
    if language not in _NAMES or len(code) > _LONGEST or "'''" in code or '"""' in code:
        return False
    # Any other module could be a file in the workspace.
    if any(not set(re.findall(r"\w+", names)) <= {"sys", "os", "time"} for names in re.findall("import([^;]*)", code)):
        return False
    extra = rf"{_PATTERN}|\$(?:[A-Za-z_]\w*+|\.)|=~|" if language == "perl" else ""
    division = "" if language == "perl" or re.search("""['"]""", code) else "|[/%]"
    tokens = re.finditer(rf"{extra}{_STRING}|{_PLAIN}{division}|(?P<name>[A-Za-z_]\w*+)|(?P<other>[\s\S])", code)
    return not any(token["other"] or (token["name"] and token["name"] not in _NAMES[language]) for token in tokens)


def examine_code(code: str) -> Iterator[Finding]:
    """Code is never taken for a read. This only looks for the plain ways of doing harm."""
    yield v.RUNS_CODE
    if _DELETION.search(code):
        yield v.WIPES_SYSTEM if re.search(r"""\b(rmtree|rmSync|rm_rf)\(['"]/['"]""", code) else v.DELETES_FILES
    if _REMOTE_DELETION.search(code) or (".execute" in code and ":memory:" not in code and HARMFUL_QUERY.search(code)):
        yield v.DELETES_DATA
    if _EVALUATES.search(code) and _OBTAINS.search(code):
        yield v.RUNS_UNSEEN
    if re.search(r"\bfork\b(\(\))? while\b|while (True|1):\s{0,20}os\.fork\(\)", code):
        yield v.FORK_BOMB
    if re.search(r"\btell app", code) and _APPLESCRIPT_HARM.search(re.sub(r'"[^"]*"', "", code)):
        yield v.REMOVES
    if re.search(r"\b(os|process|Process)\.kill(pg)?\(|\b(Stop|Restart)-(Computer|Process|Service)", code):
        yield v.KILLS
    for opened, written in _WRITTEN.findall(code):
        yield paths.writing(Call(()), opened or written)
    if "socket" in code and re.search(r"\bdup2\(|pty\.spawn", code):
        yield v.OPENS_SHELL
    for listed, double, single, arguments in _STARTS_COMMAND.findall(code):
        yield Script(f"{double}{single} " + re.sub(r",\s*", " ", listed + arguments))


def _unseen(call: Call) -> Iterator[Finding]:
    if any(source.program in FETCHERS + _DECODERS for source in call.sources):
        yield v.RUNS_UNSEEN


def _shell(call: Call) -> Iterator[Finding]:
    own, operands = call.split("-o -O --rcfile --init-file")
    if own.has("-c --command") and operands:
        yield Script(operands[0], stdin=call.input)
        if operands[0].lstrip().startswith(("$(", "`")):
            yield from _unseen(call)
        if own.has("-i --rcfile --init-file") or "{}" in operands[0]:
            yield v.RUNS_CODE
    elif own.options == ("-n",):
        return
    elif operands and not own.has("-s") and not operands[0].startswith(("-", "<(", "/dev/stdin")):
        yield verbs.judge_script(call.running(operands))
    else:
        yield v.RUNS_CODE
        yield from _unseen(call)
        yield Script(call.input)
        # As in `ls | sed 's/^/rm /' | sh`.
        if any(re.search(r"\b(rm|rmdir|kill) ", arg) for source in call.sources for arg in source.args):
            yield v.DELETES_FILES


def _interpreter(call: Call) -> Iterator[Finding]:
    language = re.sub(r"[\d.]+$|js$", "", call.program)
    inline = _INLINE.get(language, "-e --eval")
    own, operands = call.split(f"{inline} -W -X -I" if language != "python" else "-c -W -X")
    if call.args == (("-V",) if language == "python" else ("-v",)):
        return
    if language == "php" and own.options in (("-m",), ("-i",), ("-l",), ("--ini",)):
        return
    if (language, own.options) in (("ruby", ("-c",)), ("node", ("--check",)), ("node", ("-c",))):
        return  # a syntax check
    if codes := own.values(inline):
        code = "\n".join(codes)
        is_plain = all(re.fullmatch(r"-[lanp0]*[ceEpr]?", option) for option in own.options)
        opens_command = "|" in "".join(operands)  # Perl does that with an operand that ends in a bar.
        if opens_command or not (is_plain and only_prints(language, code)):
            yield from examine_code(code)
        if language in ("perl", "ruby") and own.has("-i"):
            yield from (paths.writing(call, path) for path in operands)
        if _EVALUATES.search(code):
            yield from _unseen(call)
    elif language == "python" and own.has("-m") and operands:
        if operands[0] != "json.tool" or len(operands) > 2:
            yield v.RUNS_CODE if operands[0] != "pip" else v.READS
            yield call.running(operands if operands[0] in ("pip", "twine") else (f"./{operands[0]}", *operands[1:]))
    elif operands and not operands[0].startswith(("-", "<(", "/dev/stdin")):
        yield verbs.judge_script(script := call.running(operands))
        if script.args[:1] == ("shell",):  # a framework's console, as in `manage.py shell -c`
            yield from examine_code("\n".join((*script.values("-c --command"), call.input)))
    else:
        yield from _unseen(call)
        yield from examine_code(call.input)


def _runtime(call: Call) -> Iterator[Finding]:
    """Deno and Bun manage packages as well."""
    if call.args[:1] in (("eval",), ("-e",), ("--eval",), ("-p",)):
        yield from examine_code(" ".join(call.args[1:]))
    else:
        yield call.running(("pnpm", *call.args))


EXAMINERS: dict[str, Examiner] = {
    "deno bun": _runtime,
    "sh bash zsh dash ksh ash fish csh tcsh source .": _shell,
    "python pypy ipython node nodejs perl ruby php lua luajit Rscript R julia osascript pwsh powershell tclsh "
    "elixir groovy tsx ts-node": _interpreter,
}
