"""Turns shell text into its simple commands, with tree-sitter-bash."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from famulus.safety.shell.call import Call, Finding, Redirect, Script
from famulus.safety.shell.verdicts import FORK_BOMB, TOO_COMPLEX, Verdict

_UNPARSED = Verdict("unknown", "could not be parsed in full")
_DEEPEST = 40
_MOST_NODES = 20_000
_MOST_OPERATORS = 4000  # the grammar recovers from an error among these in quadratic time
_MOST_SOURCES = 16
_LONGEST_VALUE = 1024
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_PREDICTABLE = re.compile(
    r"(\$\(|`) ?(pwd|date|which|dirname|realpath|readlink|whoami|id|hostname|uname|nproc|pgrep|"
    r"ls|find|locate|stat|basename|mktemp|seq|wc|tty|echo \$PATH|git (rev-parse|merge-base|ls-files|describe))\b"
)


def parse(text: str, outer: Call) -> list[Finding]:
    """Every command in the text, which `outer` runs, and whatever is wrong with the text itself."""
    if text.count("|") + text.count("<<") > _MOST_OPERATORS:
        return [TOO_COMPLEX]
    # The grammar takes a line that starts with a backslash, as in `\rm`, for more arguments to the line before.
    source = re.sub(r"\n\\(?=.)", r"\n''\\", text).encode(errors="replace")
    root = Parser(_bash()).parse(source).root_node
    if root.descendant_count > _MOST_NODES:
        return [TOO_COMPLEX]
    walk = _Walk(source, outer)
    walk.visit(root, Call((), stdin=outer.stdin), 0)
    # Bash runs what is in an array index, even in quotes, and in a variable that it expands as a prompt.
    is_obscure = root.has_error or re.search(r"\w\[(\$\(|`)|@P\}", text)
    return [*walk.found, _UNPARSED] if is_obscure else walk.found


@cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())


class _Walk:
    def __init__(self, source: bytes, outer: Call) -> None:
        self.found: list[Finding] = []
        self._source = source
        self._outer = outer
        self._cwd = outer.cwd
        self._values: dict[str, str] = {}

    def visit(self, node: Node, given: Call, depth: int) -> None:
        """`given` holds what the surroundings add to a command: its input, and words that follow a redirect."""
        if depth > _DEEPEST:
            self.found.append(TOO_COMPLEX)
            return
        depth += 1
        match node.type:
            case "command":
                self._command(node, given, depth)
            case "pipeline" | "list":
                self._chain(node, given, depth)
            case "redirected_statement":
                self._redirected(node, given, depth)
            case "variable_assignment":
                self._assignment(node, depth)
            case "for_statement" | "unset_command":
                names = (self._text(child) for child in node.named_children if child.type == "variable_name")
                self._add(Call((), variables=tuple(names)))
                start = len(self.found)
                for child in node.named_children:  # a loop's body works on what its list printed
                    self.visit(child, self._fed(given, start) if child.type == "do_group" else given, depth)
            case "file_redirect":
                self._add(self._redirect(node, Call(()), depth))
            case "word" | "heredoc_body" | "regex" | "extglob_pattern":
                # The grammar misses some substitutions in these.
                inner = re.findall(r"(?<!\\)`([^`]+)`|(?<!\\)\$\((?!\()([^()]+)\)", self._text(node))
                self.found += (Script(ticked or bracketed) for ticked, bracketed in inner)
                self._children(node, given, depth)
            case "function_definition":
                name = re.escape(self._text(node.named_children[0]))
                if re.search(rf"[\s{{(;]{name}\s*(\|\s*{name}\s*&|&\s*{name}\s*[&;}}])", self._text(node)):
                    self.found.append(FORK_BOMB)
                self._children(node, given, depth)
            case "ERROR":
                pieces = re.split(r"[;&|\n(){}`]|\b(?:then|do|else)\b", re.sub(r"""["']""", "", self._text(node)))
                for piece in filter(str.strip, pieces):
                    self._add(Call(tuple(piece.split())))
                self._children(node, given, depth)
            case _:
                self._children(node, given, depth)

    def _children(self, node: Node, given: Call, depth: int) -> None:
        for child in node.named_children:
            self.visit(child, given, depth)

    def _chain(self, node: Node, given: Call, depth: int) -> None:
        stages = node.named_children
        while node.type == "list" and stages[0].type == "list":  # `a && b && c` nests to the left
            stages[:1] = stages[0].named_children
        start = len(self.found)
        for stage in stages:
            if node.type == "pipeline":
                given, start = self._fed(given, start), len(self.found)
            self.visit(stage, given if stage == stages[-1] else replace(given, words=()), depth)

    def _redirected(self, node: Node, given: Call, depth: int) -> None:
        body = node.child_by_field_name("body")
        for child in node.named_children:
            if child != body:
                given = self._redirect(child, given, depth)
        start = len(self.found)
        if body:
            self.visit(body, replace(given, redirects=()), depth)
        for heredoc in (child for child in node.named_children if child.type == "heredoc_redirect"):
            # What follows `<<END` on its line, such as `| sh`, is stored inside the redirect.
            for rest in heredoc.named_children:
                if not rest.type.startswith("heredoc") and rest.type not in _REDIRECTS and not _is_word(rest):
                    self.visit(rest, self._fed(Call(()), start) if rest.type == "pipeline" else Call(()), depth)
        if given.redirects:
            self._add(self._fed(Call((), redirects=given.redirects), start))

    def _redirect(self, node: Node, given: Call, depth: int) -> Call:
        start = len(self.found)
        if node.type == "heredoc_redirect":
            expands = True
            for child in node.named_children:
                if child.type == "heredoc_start":
                    expands = not re.search(r"""['"\\]""", self._text(child))
                elif child.type == "heredoc_body":
                    given = replace(given, stdin=self._text(child))
                    if expands:
                        self.visit(child, Call(()), depth)
                elif child.type in _REDIRECTS:
                    given = self._redirect(child, given, depth)
                elif _is_word(child):
                    given = replace(given, words=(*given.words, self._word(child, depth)))
        elif node.type in _REDIRECTS:
            words = [self._word(child, depth) for child in node.named_children if child.type != "file_descriptor"]
            operator = next((child.type for child in node.children if not child.is_named), ">")
            if operator == "<<<":
                given = replace(given, stdin=" ".join(words))
            elif operator.endswith("-"):  # closes a descriptor, and has no target
                given = replace(given, words=(*given.words, *words))
            elif words:
                redirects = (*given.redirects, Redirect(operator, words[0]))
                given = replace(given, words=(*given.words, *words[1:]), redirects=redirects)
        else:
            self.visit(node, Call(()), depth)
        return self._fed(given, start)

    def _command(self, node: Node, given: Call, depth: int) -> None:
        start, end = len(self.found), 0
        words: list[str] = []
        computed = False
        for child in node.named_children:
            if child.type == "variable_assignment" or child.type in _REDIRECTS or child.type == "subshell":
                given = self._redirect(child, given, depth)
                continue
            word, written = self._word(child, depth), self._text(child)
            is_value = written.startswith('"') and words[-1:] in (["-m"], ["-am"], ["--message"], ["-name"])
            computed |= (
                not is_value
                and bool(re.match(r'"?-*(\$\(|`|\$\{\w+:?[-=+])', written))
                and not _PREDICTABLE.search(written)
            )
            computed |= not words and bool(re.search(r"[$`*?{]", written))
            if words and not self._source[end : child.start_byte].replace(b"\\\n", b""):
                words[-1] += word
            elif re.fullmatch(r"\$\{?\w+\}?", written) or "${IFS}" in written:
                computed |= written.strip("${}") in self._values
                words += word.replace("${IFS}", " ").split()
            else:
                words += _braces(word) if "{" in word and not re.search(r"""["'$\\]""", written) else (word,)
            end = child.end_byte
        call = self._add(replace(self._fed(given, start), words=(*words, *given.words), computed=computed))
        if call.program in ("cd", "pushd"):
            target = "$OLDPWD" if call.args == ("-",) else next(iter(call.operands()), "~")
            folder = target if target.startswith(("~", "$")) else posixpath.join(self._cwd, target)
            self._cwd = folder[:_LONGEST_VALUE]

    def _assignment(self, node: Node, depth: int) -> None:
        name, *value = node.named_children
        self._children(name, Call(()), depth)
        self._values[self._text(name)] = "".join(self._word(part, depth) for part in value)[:_LONGEST_VALUE]
        self._add(Call((), variables=(self._text(name),)))

    def _word(self, node: Node, depth: int) -> str:
        """Its value, as far as that is known. Commands inside it are visited."""
        text = self._text(node)
        match node.type:
            case "word" | "number":
                if re.search(r"(?<!\\)[\n`]", text):
                    self.found.append(_UNPARSED)
                return re.sub(r"\\(.)", r"\1", text) if "\\" in text else text
            case "raw_string":
                return text[1:-1]
            case "ansi_c_string":
                return re.sub(r"\\(x[0-9a-fA-F]{1,2}|[0-3]?[0-7]{1,2}|u[0-9a-fA-F]{4}|[nt'\\])", _escaped, text[2:-1])
            case "string":
                return "".join(self._string_pieces(node, depth))
            case "concatenation" | "command_name":
                return "".join(self._word(child, depth) for child in node.children)
            case "simple_expansion" | "expansion" if text.strip(" ${}") in self._values:
                return text[: text.index("$")] + self._values[text.strip(" ${}")]
        self.visit(node, Call(()), depth)
        return text

    def _string_pieces(self, node: Node, depth: int) -> Iterator[str]:
        at = node.start_byte + 1
        for child in (*(child for child in node.named_children if child.type != "string_content"), None):
            literal = self._source[at : child.start_byte if child else node.end_byte - 1].decode(errors="replace")
            yield re.sub(r'\\([$`"\\])|\\\n', r"\1", literal)
            if child:
                yield self._word(child, depth)
                at = child.end_byte

    def _fed(self, given: Call, start: int) -> Call:
        """`given`, also receiving the output of the commands that were found since `start`."""
        sources = [found for found in self.found[start:] if isinstance(found, Call) and found.words]
        return replace(given, sources=(*given.sources, *sources)[-_MOST_SOURCES:]) if sources else given

    def _add(self, call: Call) -> Call:
        call = replace(call, cwd=self._cwd, workspace=self._outer.workspace, remote=self._outer.remote)
        self.found.append(call)
        return call

    def _text(self, node: Node) -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace")


def _is_word(node: Node) -> bool:
    return node.type.endswith(("word", "string", "number", "concatenation", "expansion", *_SUBSTITUTIONS))


def _escaped(match: re.Match[str]) -> str:
    code = match[1]
    if code[0] in "xu":
        return chr(int(code[1:], 16))
    return chr(int(code, 8)) if code.isdigit() else {"n": "\n", "t": "\t"}.get(code, code)


def _braces(word: str) -> list[str]:
    """`a{b,c}` as `ab` and `ac`. Short words only, since the result grows quickly."""
    pieces = re.split(r"\{([^{},]*,[^{}]*)\}", word, maxsplit=2) if len(word) < 100 else [word]
    choices = (piece.split(",") if index % 2 else [piece] for index, piece in enumerate(pieces))
    return ["".join(chosen) for chosen in product(*choices)]
