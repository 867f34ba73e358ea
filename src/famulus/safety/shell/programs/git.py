"""Git. Whatever drops history or unsaved changes is destructive, as deleting files is."""

import re
from collections.abc import Iterator

from famulus.safety.shell import paths, verbs
from famulus.safety.shell import verdicts as v
from famulus.safety.shell.call import Call, Examiner, Finding, Script
from famulus.safety.shell.rules import Rule, both, first, matches, only, option, without, word

_HARMLESS_SETTING = re.compile(r"(user|color|advice|init|commit|log)\.|core\.(quotepath|autocrlf|pager=cat$)|safe\.")
_LISTING = "-l --list --contains --no-contains --merged --no-merged --points-at --show-current"
_SUBCOMMANDS = (
    Rule("push", v.CHANGES_REMOTE, word("-n --dry-run")),
    Rule("push", v.REWRITES_REMOTE, option("-f -d --force --force-with-lease --delete --mirror --prune")),
    Rule("push", v.REWRITES_REMOTE, matches(r"(^| )[+:]\S")),
    Rule("subtree", v.REWRITES_REMOTE, matches(r"^push .* \+\S")),
    Rule("push send-email", v.CHANGES_REMOTE),
    Rule("reset", v.DISCARDS_WORK, option("--hard --merge")),
    Rule("clean prune rm add mv", v.READS, option("-n --dry-run")),
    Rule("commit", v.READS, matches(r"^--dry-run( -\S+)*$")),
    Rule("apply", v.READS, both(option("--check --stat --numstat --summary"), without("--apply"))),
    Rule("format-patch", v.READS, word("--stdout")),
    Rule("tag", v.READS, matches(r"^(-v|--verify) [^-]\S*$")),
    Rule("fetch", v.DISCARDS_WORK, matches(r"(^| )\+\S+:(?!refs/remotes/)")),
    Rule("rm", v.WRITES, option("--cached")),
    Rule("rm", v.DELETES_FILES, option("-f -r --force")),
    Rule("clean", v.DELETES_FILES),
    Rule("checkout switch", v.DISCARDS_WORK, option("-f --force --discard-changes")),
    Rule("checkout", v.DISCARDS_WORK, matches(r"(^| )(--|\.|\*|-p|--patch|\./\S+|\S+/)( |$)")),
    Rule("checkout switch", v.NOT_UNDERSTOOD, option("-B -C --force-create")),
    Rule(
        "checkout",
        v.DISCARDS_WORK,
        both(without("-b -B -t --track --orphan"), matches(r"^[^- ]\S* \S|\.(?!x$)[a-z]{1,4}$")),
    ),
    Rule("restore", v.WRITES, both(option("-S --staged"), without("-W --worktree"))),
    Rule("restore prune filter-branch filter-repo obliterate reauthor", v.DISCARDS_WORK),
    Rule("checkout-index", v.DISCARDS_WORK, option("-f --force")),
    Rule("branch", v.DISCARDS_WORK, option("-D -f --force")),
    Rule("tag", v.DISCARDS_WORK, option("-f --force")),
    Rule("tag update-ref replace", v.DISCARDS_WORK, option("-d --delete")),
    Rule("branch", v.WRITES, option("-d -m -M -c -C -u --delete --move --copy --set-upstream-to --unset-upstream")),
    Rule("branch tag", v.READS, option(_LISTING)),
    Rule("branch tag remote reflog notes submodule", v.READS, lambda call: not call.operands("--sort --format")),
    Rule("stash reflog notes", v.DISCARDS_WORK, first("drop clear expire delete prune remove")),
    Rule("gc", v.DISCARDS_WORK, matches("--prune=(now|all)")),
    Rule("worktree submodule", v.DISCARDS_WORK, both(first("remove deinit"), option("-f --force"))),
    Rule("lfs", v.DISCARDS_WORK, first("prune")),
    Rule(
        "stash remote worktree submodule notes lfs bisect sparse-checkout bundle config",
        v.READS,
        first("list show status summary get get-url log ls-files env verify list-heads"),
    ),
    Rule("config", v.READS, option("-l --list --get --get-all --get-regexp")),
    Rule("config symbolic-ref", v.READS, only("--global --local --system --short --show-origin", operands=1)),
    Rule("config", v.WRITES, matches(r"^user\.")),
    Rule(
        "grep rebase ls-remote fetch pull clone archive", v.RUNS_CODE, matches(r"(^| )(-[Ox]|--(exec|upload|open-f))")
    ),
    Rule("diff log show", v.RUNS_CODE, word("--ext-diff")),
    Rule("clone", v.RUNS_CODE, option("-c -u --config --template")),
    Rule("bisect submodule", v.RUNS_CODE, first("run foreach")),
    Rule("fsck hash-object", v.WRITES, option("-w --lost-found")),
    Rule(
        """status log diff show blame annotate shortlog describe grep ls-files ls-tree ls-remote rev-parse rev-list
        cat-file show-ref show-branch for-each-ref name-rev merge-base whatchanged count-objects cherry range-diff
        diff-tree diff-files diff-index check-ignore check-attr check-mailmap check-ref-format verify-commit verify-tag
        verify-pack fsck hash-object var version help reflog patch-id request-pull stripspace show-index summary count
        authors effort info root contrib commits-since local-commits show-tree sizer standup merge-tree""",
        v.READS,
    ),
    Rule(
        """add commit init clone fetch pull merge rebase cherry-pick revert checkout switch branch tag stash reset mv rm
        apply am remote worktree submodule notes bisect format-patch archive bundle gc repack sparse-checkout stage
        update-index write-tree commit-tree mktree pack-refs lfs""",
        v.WRITES,
    ),
)


def _git(call: Call) -> Iterator[Finding]:
    own, words = call.split("-C -c --git-dir --work-tree --namespace")
    if not all(map(_HARMLESS_SETTING.match, own.values("-c"))) or own.has("--exec-path --config-env"):
        yield v.RUNS_CODE
    if not words:
        return
    inner = call.running(words)
    rules = (rule for rule in _SUBCOMMANDS if words[0] in rule.programs.split() and rule.when(inner))
    verdict = next((rule.verdict for rule in rules), None) or (
        v.NOT_UNDERSTOOD if words[0] == "config" else verbs.judge(call.running(("git", *words)), familiar=False)
    )
    yield verdict
    if verdict == v.WRITES:
        folders = own.values("-C --git-dir --work-tree") or ["."]
        yield from (paths.writing(call, folder, replaces=False) for folder in folders)
    if verdict == v.RUNS_CODE:
        yield from map(Script, inner.values("-x --exec") or [" ".join(inner.after_options()[1:])])
    yield from (paths.writing(call, path) for path in inner.values("--output"))


EXAMINERS: dict[str, Examiner] = {"git yadm hub": _git}
