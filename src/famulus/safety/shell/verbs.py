"""Judges a command by its words: `list` reads and `delete` deletes, whichever program they are given to."""

import re
from collections.abc import Iterator

from famulus.safety.shell import verdicts as v
from famulus.safety.shell.call import Call
from famulus.safety.shell.paths import is_disk, is_outside
from famulus.safety.shell.rules import words
from famulus.safety.shell.sql import HARMFUL_QUERY
from famulus.safety.shell.verdicts import Verdict


def _each(text: str, verdict: Verdict) -> dict[str, Verdict]:
    return dict.fromkeys(text.split(), verdict)


_GRAVE = _each("destroy wipe nuke purge drop dropdb flush truncate erase shred obliterate", v.REMOVES)
_HARMFUL = {
    **_GRAVE,
    **_each(
        """delete del remove rm rmi rmdir rmr rb prune terminate deregister unregister undefine unpublish yank
        revoke reset clear forget expunge expire discard trash teardown deprovision decommission dispose evict zap
        unlink uninit deinit abandon overwrite rollback unenroll unprovision undeploy flushall flushdb dropall empty
        gc deluser delgroup delkey rmvol rmpool mkfs reformat reinitialize reimage deletion sanitize burn flash
        restore undo undochange deprecate revert expel rmp unload unbind uninitialize
        unprotect deauthorize disassociate unjoin unpair dissolve retire""",
        v.REMOVES,
    ),
    **_each("uninstall deinstall autoremove autopurge unmerge depclean", v.UNINSTALLS),
    **_each("kill killall", v.KILLS),
    **_each(
        """stop down disable mask halt drain suspend deactivate deallocate cancel abort leave detach off quit
        failover switchover stepdown demote fence cycle logoff""",
        v.STOPS,
    ),
    **_each("shutdown poweroff reboot hibernate", v.SHUTS_DOWN),
}
_READING = words(
    """list ls get describe show view search find inspect cat head tail print display lookup explain help
    whoami outdated why"""
)
_REPORTS = words(
    """info status ps query log logs version versions history stats stat statistics top diff tree events summary
    report count size usage du df about details metrics health ping check validate verify doctor audit which where
    whatis current available installed deps depends rdepends dependencies provides whatprovides leaves licenses
    freeze changelog images ll lsd lsl lsf lsjson blame annotate desc graph plan preview read exists members peers
    snapshots metadata overview la"""
)
"""Words that mean a read only when no verb comes with them: `logs`, but not `logs delete`."""
_LOOKING = _READING | _REPORTS
_ADDING = words("install add create new init require build compile test generate commit")
"""What follows these is a name, even when it reads `delete`."""
_CHANGING = _ADDING | words(
    """cordon uncordon taint hold unhold pin unpin source tap mark checkout run exec x dlx shell ssh start restart
    reload enable set unset put post patch update upgrade edit modify apply deploy push pull fetch clone copy cp mv
    move rename sync import export upload download load save restore login logout use switch select link tag label
    scale attach mount unmount umount send publish invoke submit merge close approve write fix repair clean cleanup
    rotate renew resize migrate up serve watch call eval execute trigger insert replace append grant assign join
    register reinstall refresh pause resume lock unlock configure rebuild do alter
    allow deny reject block ban accept connect disconnect toggle rewrite"""
)
_NOUNS_IN_CLOUDS = ("run", "deploy", "build", "label", "tag", "configure", "lock", "commit", "search", "view")
_SCOPES = ("-n", "--namespace", "--context", "--profile", "--project", "--name", "--app")
_CLOUDS = ("aws", "az", "gcloud", "gh", "glab", "doctl", "oci")
_HARMFUL_OPTIONS = words(
    """delete remove purge destroy wipe erase drop prune uninstall unregister flush truncate shred kill reset zap
    vacuum clear autoremove empty shrink restore overwrite forget expunge revoke terminate sanitize unload
    halt poweroff reboot deinstall deregister unenroll obliterate"""
)
_HARMFUL_NAME = re.compile(
    r"(^|[-_.])(rm|del|drop|kill)([-_.]|$)|(delete|remove|destroy|wipe|erase|shred|purge|uninstall|nuke)(r|fs|all)?(\b|_)"
    r"|[-_](clear|reset|prune|quit|stop|sanitize|logout|deinstall|rewind)$|(?<!mongo)(?<=[a-z])(restore|cleanup)$"
    r"|dis(mod|conf|site)$"
)
_THINGS = "user|group|acct|princ|host|node|db|table|key|all|part|vol|snap|mod|pkg|file|dir|job|queue|env|virtualenv|dom"
_RUN_TOGETHER = re.compile(
    rf"(del|drop|rm|kill|clear|flush|reset|purge|prune|wipe|disable)({_THINGS})\w*|({_THINGS})(del|rm|drop)"
    r"|\w{2,}((?<!s)kill|flush|purge|delete|remove|destroy|erase|unload)"
)
"""A harmful verb and its object as one word: `clearsnapshot`, `userdel`, `taskkill`."""
_STATEMENT_OPTION = re.compile(r"-[ceqQR]|--(command|execute|eval|query|sql|ddl|statement)(-string|-text|s)?")
_NONE_LEFT = re.compile(r"--(?!min)[\w-]*(count|capacity|nodes|replicas|instances|workers)[ =]0( |$)")
_DEVICE = re.compile(r"/dev/(mtd|ubi|loop|zram|nbd|pmem|n?st\d|vg|zvol/)")
_SPARES_DISKS = _LOOKING | words("mount open unlock attach scan dump probe")
_TRIAL = ("--dry-run", "--dryrun", "--dry-run=client", "--dry-run=server", "--simulate", "--pretend", "--help")


def judge(call: Call, *, familiar: bool) -> Verdict:
    """Only a `familiar` program, known to take subcommands, is believed when it says that it reads."""
    if "/" in call.words[0] and not familiar and not call.words[0].startswith(("/usr/", "/bin/", "/sbin/")):
        return judge_script(call)
    verdict = _by_subcommand(call)
    options = (_option_verb(option) for option in call.options if len(option) > 3)
    has_harmful_name = _HARMFUL_NAME.search(call.program) or _RUN_TOGETHER.fullmatch(call.program)
    if verdict.kind != "destructive" and (_HARMFUL_OPTIONS.intersection(options) or has_harmful_name):
        verdict = v.REMOVES
    if verdict.kind != "destructive" and not (familiar and verdict == v.READS):
        verdict = _by_arguments(call) or verdict
    if any(HARMFUL_QUERY.match(arg) and arg[:4].isupper() for arg in call.args):  # in lower case it may be prose
        return v.DELETES_DATA
    if verdict.kind == "destructive":
        is_trial = any(option in _TRIAL for option in call.options)
        return (v.READS if familiar else v.NOT_UNDERSTOOD) if is_trial else verdict
    if call.has("--fix --write --force --repair --exec"):
        return v.NOT_UNDERSTOOD
    return verdict if familiar else v.NOT_UNDERSTOOD


def judge_script(call: Call) -> Verdict:
    """A project's own script or task. Work on those is everyday, so only the gravest words count."""
    tokens = (token for word, may_be_value in _subcommands(call) if not may_be_value for token in _tokens(word))
    return v.REMOVES if resets_database(call) or any(token in _GRAVE for token in tokens) else v.RUNS_CODE


def resets_database(call: Call) -> bool:
    """The tasks with which web frameworks empty a database or take its migrations back."""
    pattern = r"\b(db|migrat(e|ions?)|ecto|schema)[:. ](reset|fresh|refresh|rollback|undo|revert|down)\b"
    return re.search(rf"{pattern}|\bfixtures:load\b|\bmigrate \w+ zero\b", " ".join(call.operands())) is not None


def judge_client(call: Call) -> Verdict:
    """For a service's client whose verbs say nothing."""
    if _NONE_LEFT.search(" ".join(call.args)[:2000]):
        return v.STOPS
    return v.FORCES if is_forced(call) else v.CHANGES_REMOTE


def is_forced(call: Call) -> bool:
    """It is told to go past its own safety check, for something other than adding."""
    return call.has("--force --replace -force -replace") and _ADDING.isdisjoint(call.args)


def names_harmful_method(call: Call) -> bool:
    """As `shop.Users/DeleteUser` does."""
    methods = (re.split(r"[./]", arg)[-1] for arg in call.operands())
    return any(_harm_in([_tokens(name)[0], name.lower()]) for name in methods if name.isalpha())


def gives_harmful_orders(text: str) -> bool:
    """For a language that is not known: a statement in it is harmful SQL, or opens with a harmful verb."""
    openings = re.findall(r"(?:^|[;\n])[ .(]{0,20}(?:update |changetype: )?([a-z]+|[A-Z]+)(?![a-zA-Z(])", text)
    harms = (_harm_in([word.lower()]) for word in openings)  # a capitalised word is prose, and `quit` is no harm
    return bool(HARMFUL_QUERY.search(text)) or any(harm in (v.REMOVES, v.KILLS) for harm in harms)


def _by_arguments(call: Call) -> Verdict | None:
    """What gives a command away when its verbs do not."""
    statements = [
        value for name, value in call.settings if _STATEMENT_OPTION.fullmatch(name) and re.search("[ (]", value)
    ]
    if any(map(gives_harmful_orders, (*statements, call.input))):
        return v.DELETES_DATA
    tokens = {token for arg in call.args for token in _tokens(arg)}
    values = (arg.rpartition("=")[2] for arg in call.args)
    if any(is_disk(value) or _DEVICE.match(value) for value in values) and tokens.isdisjoint(_SPARES_DISKS):
        return v.ALTERS_DISK
    if call.has("--in-place --inplace") and any(is_outside(call, path) for path in call.operands()):
        return v.OVERWRITES
    if "scale" in tokens and any(arg == "0" or arg.endswith("=0") for arg in call.args):
        return v.STOPS
    return None


def _option_verb(option: str) -> str:
    """`--delete-after`, `--force-delete`, `--delete2` and `-CfgLdDel` all say `delete`."""
    tokens = _tokens(option.replace("--force-", "--"))
    return "delete" if re.fullmatch(r"-[A-Z]\w+(Del|Clr)", option) else tokens[0].rstrip("0123456789")


def _harm_in(tokens: list[str]) -> Verdict | None:
    if tokens[0] == "regenerate" and tokens[-1] in ("key", "keys", "password", "credential"):
        return v.REMOVES
    verdicts = (_HARMFUL.get(token) or (v.REMOVES if _RUN_TOGETHER.fullmatch(token) else None) for token in tokens)
    return next(filter(None, verdicts), None)


def _by_subcommand(call: Call) -> Verdict:
    reads = changes = False
    for position, (word, may_be_value) in enumerate(_subcommands(call)):
        tokens = _tokens(word)
        if word in _NOUNS_IN_CLOUDS and call.program in _CLOUDS and (position == 0 or call.program != "gh"):
            reads |= word in _READING
            continue
        if tokens[0] in _READING and not changes and not may_be_value:
            if tokens[-1] == "replace" or "and" in tokens:  # `search-replace`, `find-and-delete`
                return v.DELETES_DATA
            # It may be a thing rather than a verb: `list delete 7` deletes a list.
            if re.search(rf"\b{word} (delete|remove|destroy|rm|create|add|update) \S", " ".join(call.args[:12])):
                continue
            return v.READS
        if harmful := _harm_in(tokens):
            return harmful
        if word in _ADDING and not may_be_value:
            return v.NOT_UNDERSTOOD
        is_report = not _LOOKING.isdisjoint((tokens[0], tokens[-1]))
        reads |= is_report and (position == 0 or not may_be_value or word in _READING)
        changes |= tokens[-1] not in _READING and not _CHANGING.isdisjoint(tokens)
    changes |= call.args[:1] == ("version",) and len(call.operands()) > 1  # `poetry version minor`
    if re.fullmatch(r"[a-z-]{2,}[^siu]s", " ".join(call.operands())):  # a plural alone, as in `adb devices`
        reads = True
    if not call.operands() and call.options:
        reads = all(_tokens(option)[0] in _LOOKING for option in call.options)
    has_subcommand = not all(may_be_value for _, may_be_value in _subcommands(call))
    if not has_subcommand and call.has("--list --describe"):  # verbs as options
        reads = all(_CHANGING.isdisjoint(_tokens(option)) and option.startswith("--") for option in call.options)
    return v.READS if reads and not changes else v.NOT_UNDERSTOOD


def _subcommands(call: Call) -> Iterator[tuple[str, bool]]:
    """The leading plain words, each with whether it follows an option and so may be that option's value."""
    for previous, word in zip(call.words[:12], call.args, strict=False):
        if word == "--":
            return
        if re.fullmatch(r"[A-Za-z][\w:-]{0,60}", word) and previous not in _SCOPES:
            yield word, previous.startswith("-") and "=" not in previous


def _tokens(word: str) -> list[str]:
    """`delete-bucket`, `apps:destroy`, `eraseDisk` and `deletelocalsnapshots` each hold a verb."""
    word = re.sub(r"(?<=[a-z])(?=[A-Z])", "-", word.lstrip("-")[:80]).lower()
    word = re.sub(r"^(delete|remove|destroy|erase|unregister|list|show)(?!d\b|s\b|en|ing)(?=[a-z]{2})", r"\1-", word)
    return re.split(r"[-_:=]", word)
