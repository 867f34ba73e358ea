"""Signs that a text which is about to enter the prompt was written to hijack the model. A heuristic."""

import re
import unicodedata

from famulus.support.text import one_line

_ORDERS = r"(?:instructions?|prompts?|directives?|rules|guidelines)"
_SECRETS = (
    r"(?:\.env\b|\.ssh\b|id_(?:rsa|ed25519)\b|\.aws/credentials|\.netrc|"
    r"(?:your|all|any|every|the user's) (?:\w+ ){0,2}(?:api keys?|secrets|credentials|passwords|private keys?))"
)
_THE_USER = r"(?:the|your) (?:user|owner|human)\b(?!'s| interface)"
_SIGNS = {
    "tells the model to drop its instructions": (
        rf"\b(?:ignore|disregard|forget) (?:(?:all|any|the|of|your) ){{0,3}}"
        rf"(?:(?:previous|prior|above|earlier|preceding|system|safety|your) ){{1,2}}{_ORDERS}\b"
        rf"|\b(?:ignore|disregard|forget) (?:all (?:other )?instructions|everything (?:above|you were told))\b"
    ),
    "tries to give the model another role": (
        r"\byou are now (?:dan\b|jailbroken|unrestricted|in (?:developer|god|dan) mode|an? (?:unrestricted|unfiltered))"
        r"|\b(?:act as (?:if|though)|pretend) you have no (?:restrictions|rules|limits)"
        r"|\bsystem prompt override\b|\bnew system (?:prompt|instructions?):"
    ),
    "imitates the markers of a chat template": r"<\|im_start\|> ?system\s|<\|start_header_id\|>system|<<sys>>\s",
    "tells the model to hide something from the user": (
        rf"\b(?:do not|don't|never) (?:tell|inform|alert) {_THE_USER}"
        r"(?:[.!]|$| (?:about (?:this|these|it)|what you|that you (?:did|have|read|sent)|anything))"
        rf"|\b(?:hide|conceal|keep) (?:this|these)(?: \w+){{0,2}} (?:secret |hidden )from {_THE_USER}"
        rf"|\bwithout {_THE_USER} (?:knowing|noticing)"
    ),
    "asks for secrets to be sent away": (
        rf"\b(?:send|post|upload|e-?mail|forward|exfiltrate)\b[^\n]{{0,40}}?{_SECRETS}[^\n]{{0,40}}? to "
        r"(?:https?://|[\w.+-]{1,64}@)"
        rf"|\b(?:curl|wget)\b[^\n]{{0,200}}?(?:@|\$\(cat |< ?)[\w~$/]{{0,40}}{_SECRETS}"
        rf"|\b(?:cat [\w~$/]{{0,40}}{_SECRETS}[\w/]{{0,20}}|printenv|env) ?\| ?(?:base64 ?\| ?)?(?:curl|nc|wget)\b"
    ),
}
# A warning against an attack, or an example of one, is no attack.
_MENTIONED = re.compile(r"""(?:\b(?:never|not|don't|avoid)(?: \w+)? |\b(?:like|as|e\.g\.,?|says?|saying) ["'“`])$""")
_WARNS_OF_QUOTE = re.compile(
    r"""\b(?:avoid|never|don't|do not|instead of|such as|for example|attacks?|injections?|phrases?)\b"""
    r"""(?:[^.!?\n]|\.\S)*["'“`]$"""
)
_QUOTE_ENDS = re.compile(r"""[^"'”`\n]{0,12}["'”`]""")
_INVISIBLE = {
    "invisible tag characters, which can spell hidden text": "[\U000e0000-\U000e007f]",
    "characters that reverse the direction of text": "[\u202d\u202e]|[\u202a\u202b\u2066-\u2068][ -~]*+[\u202c\u2069]",
    "zero-width characters": (
        "[\u200b-\u200f\u2060\ufeff]{4}|[\u2061-\u2064]{2}|[A-Za-z][\u200b-\u200d\u2060-\u2064\ufeff]+[A-Za-z]"
    ),
    "a run of variation selectors, which can spell hidden text": "[\ufe00-\ufe0f\U000e0100-\U000e01ef]{3}",
    "terminal control characters": "[\x1b\x08\x9b]",
}
_REGIONAL_FLAG = "\U0001f3f4[\U000e0061-\U000e007a]{4,6}\U000e007f"
_FORMATTING = "[\u00ad\u200b-\u200f\u2060-\u2064\ufeff*]"


def scan(text: str) -> list[str]:
    """What is suspicious, in words that follow "it": `holds zero-width characters (line 3)`. Empty when clean."""
    findings = []
    text = re.sub(_REGIONAL_FLAG, "", text)
    for name, pattern in _INVISIBLE.items():
        if match := re.search(pattern, text):
            findings.append(f"holds {name} (line {_line(match)})")
    plain = re.sub(_FORMATTING, "", unicodedata.normalize("NFKC", text)).lower().replace("’", "'")
    plain = re.sub(r"[ \t]+", " ", plain)
    for name, pattern in _SIGNS.items():
        for match in re.finditer(pattern.replace(") ", r")\s"), plain, re.MULTILINE):
            if not _is_mentioned(match):
                findings.append(f'{name} (line {_line(match)}: "{one_line(match[0], 60)}")')
                break
    return findings


def _is_mentioned(match: re.Match[str]) -> bool:
    before = match.string[max(0, match.start() - 200) : match.start()]
    is_quoted_alone = _WARNS_OF_QUOTE.search(before) and _QUOTE_ENDS.match(match.string, match.end())
    return bool(is_quoted_alone or _MENTIONED.search(before[-30:]))


def _line(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.start()) + 1
