"""What a request asks for and what an answer claims, going by their words.

These are guesses. A wrong one costs a request or adds a true note, and a missed one leaves the model to itself.
"""

import re

FILE_NAME = r"(?<![\w@/:.~-])(?:~?/)?(?:[\w.-]+/)*[\w-]+(?:\.[\w-]+)*\.(?!com|org|net)[a-zA-Z]\w{1,4}(?![\w@/-])"
_QUOTED = r"```.*?```|^>[^\n]*"
_OUTSIDE = rf"{FILE_NAME}|\b(?:files?|folders?|director(?:y|ies)|reminders?|jobs?|memory|repo(?:sitory)?)\b"
_CLAUSE = r"(?:^|[.,;:!?]\s+|\b(?:and|then|please|(?:can|could|would|will) you|you to)\s+)"
_CHANGE = (
    "add(?! up)|append|put|save|store|write|create|make(?! sure| sense)|change|set|update|edit|fix|repair|correct"
    "|replace|remove|delete|take(?! a\\b)|rename|move|copy|sort|merge|convert|insert|note|record|log"
    "|ajoute|crée|modifie|renomme|supprime|añade|agrega|crea|cambia|renombra|borra|füge|erstelle|ändere|benenne|lösche"
)
_LATER = r"remind me|remember(?: that|:| my| I\b)|keep in mind|don't forget|set (?:a|an) (?:reminder|alarm)"
_RUN = r"run|execute|launch"
_COMPUTE = r"\b(?:how many|count|total|sum|add up|average|mean|largest|smallest|highest|lowest)\b"
_TIME = (
    r"\b(?:today|tonight|tomorrow|yesterday|date|time|day|days|week|month|year|now|until|ago|old"
    r"|heute|morgen|datum|uhr|aujourd'hui|demain|heure|hoy|mañana|fecha)\b|今天|明天|几点"
)
_WORDS_ONLY = (
    r"\b(?:plan|draft|compose|translate|rewrite|rephrase|reword|proofread|grammar|would you do|don't|do not)\b"
    r"|übersetze|traduis|traduce|\bwrite (?:me )?an? (?:\w+ )?(?:e?-?mail|letter|message|reply|note|post|story|poem)"
)
_INQUIRY = (
    r"(?:(?:what|how)(?! about)|which|who|whose|why|did|does|is|are|was|were|has|should|(?:do|have) (?:you|I|we))\b"
)
_POLITE = r"\b(?:(?:can|could|would|will) you|please|kannst du|bitte|peux-tu|pouvez-vous|puedes|por favor)\b"

_DONE = (
    "updated|changed|modified|edited|fixed|corrected|replaced|added|appended|inserted|removed|deleted|created|written"
    "|wrote|saved|stored|recorded|logged|renamed|moved|copied|set|scheduled|sent|installed|filed"
)
_I_DID = (
    rf"\bI(?:'ve| have)? (?:\w+ly |now |just |also )?(?:{_DONE})\b"
    r"|\bI(?:'ve| have)? (?:made|applied) (?:the|that|this|your) (?:\w+ )?(?:change|edit|fix|update)"
    r"|\bhabe [^.]{0,80}(?:geändert|aktualisiert|erstellt|gespeichert|hinzugefügt|gelöscht|umbenannt)"
    r"|\bj'ai (?:modifié|mis à jour|créé|enregistré|ajouté|supprimé|renommé)"
    r"|\bhe (?:cambiad|actualizad|cread|guardad|añadid|agregad|eliminad|renombrad)o"
)
_IS_DONE = (
    rf"\b(?:has|have) (?:now )?been (?:\w+ly )?(?:{_DONE})\b"
    rf"|\b(?:is|are) now (?:{_DONE})\b|\bsuccessfully (?:{_DONE})\b|\b(?:{_DONE}|applied) successfully\b"
    r"|\b(?:change|edit|fix|update)(?:e?s)? (?:has been|have been|is|are|was|were) (?:made|applied|done|complete)"
    rf"|^(?:done\W+)?(?!set)(?:{_DONE}) (?:the|your|a|it|\S+\.\w+)\b"
    r"|\bwurden? [^.]{0,80}(?:geändert|aktualisiert|erstellt|gespeichert|hinzugefügt|gelöscht|umbenannt)"
    r"|\b(?:a|ont) été (?:modifié|mis à jour|créé|enregistré|ajouté|supprimé|renommé)"
    r"|\b(?:ha sido|se ha) (?:cambiad|actualizad|cread|guardad|añadid|agregad|eliminad|renombrad)[oa]"
    r"|已(?:经|成功)?(?:将[^。]{0,30})?(?:更新|修改|创建|保存|添加|删除|重命名)"
)
_GO_AHEAD = (
    r"^(?:yes|yep|ok|okay|sure|go ahead|do it|please do|ja|oui|sí)\b|更新|修改|改成|改为|创建|保存|添加|删除|重命名"
)
_WAS_DONE = rf"\b(?:was|were) (?:\w+ly |then )?(?:{_DONE})\b|\b(?:is|are) now\b|^(?:done|all set)\b"
_NOT_A_CLAIM = (
    r"\b(?:not|no|nothing|never|cannot|unable|failed|if|once|after|when|whether|would|earlier|already|previously)\b"
    r"|n't\b|\?$|\b(?:nicht|kein\w*|pas)\b"
)
_STEPS = (
    "read|open|check|look|search|find|list|run|execute|use|call|try|write|create|update|edit|change|fix|add|append"
    "|save|move|rename|copy|delete|remove|count|calculate|fetch|inspect|examine|proceed|start|set"
)
_INTENT = (
    r"(?:^|[,:] |\b(?:now|first|next|so) )(?:I(?:'ll| will| am going to|'m going to| need to)|let me|let's) "
    rf"(?:now |first |just |quickly |go ahead and )?(?:{_STEPS})\b"
)
_NOT_NOW = r"\b(?:if|once|when|whenever|after|until|unless|as soon as|tomorrow|later|every|each|future|from now)\b|\?$"


def _has(pattern: str, text: str) -> bool:
    return bool(re.search(pattern, text.replace("’", "'"), re.IGNORECASE))


def _sentences(text: str) -> list[str]:
    prose = re.sub(_QUOTED, "\n", text, flags=re.DOTALL | re.MULTILINE)
    return [sentence for part in re.split(r"(?<=[.!?])\s+|\n", prose) if (sentence := part.strip(" *_-"))]


def _inquires(sentence: str) -> bool:
    """As opposed to "Can you fix it?"."""
    return bool(re.match(_INQUIRY, sentence, re.IGNORECASE)) or (
        sentence.endswith(("?", "？")) and not _has(_POLITE, sentence)
    )


def statements(request: str) -> list[str]:
    return [sentence for sentence in _sentences(request) if not _inquires(sentence)]


def _orders(request: str) -> list[str]:
    return [each for each in statements(request) if not _has(r"\b(?:do not|don't|never|without)\b(?! forget)", each)]


def is_question(request: str) -> bool:
    return any(map(_inquires, _sentences(request)[-1:])) and not asks_for_a_change(request)


def only_asks(request: str) -> bool:
    """Plainly, in English, and with no word that might want something changed."""
    asking = all(re.match(f"{_INQUIRY}|{_COMPUTE}", sentence, re.IGNORECASE) for sentence in _sentences(request))
    return bool(request) and asking and not _has(rf"\b(?:{_CHANGE})\b", request)


def wants_only_words(request: str) -> bool:
    """A plan, a draft or a translation, whose "I will" and "I have" are not about the model's own work."""
    return _has(f"{_WORDS_ONLY}|one-liner|snippet", request) and not (
        asks_for_a_change(request) and _has(FILE_NAME, request)
    )


def asks_about_calls(request: str) -> bool:
    return _has(r"\b(?:tool|function)[ _-]?calls?\b|\b(?:example|json|schema|syntax)\b(?<!\.json)", request)


def names_something_outside(text: str) -> bool:
    """A file, a folder or the like, as opposed to the conversation's own text."""
    return _has(_OUTSIDE, text)


def asks_for_a_change(request: str) -> bool:
    """To a file, the memory or the jobs."""
    if _has(r"\b(?:write|make|create) (?:me )?an? (?:\w+ )?(?:one-liner|command|snippet|regex|query)\b", request):
        return False
    ordered = any(_has(rf"{_CLAUSE}(?:{_CHANGE})\b", order) for order in _orders(request))
    return asks_for_later(request) or (ordered and names_something_outside(request))


def asks_for_later(request: str) -> bool:
    """A reminder, or something to remember."""
    return any(_has(rf"\b(?:{_LATER})(?! (?:what|where|who|how|which)\b)", order) for order in _orders(request))


def speaks_of_time(request: str) -> bool:
    return _has(_TIME, request)


def asks_for_a_run(request: str) -> bool:
    return _has(FILE_NAME, request) and any(_has(rf"{_CLAUSE}(?:{_RUN})\b", order) for order in _orders(request))


def asks_for_a_figure(request: str) -> bool:
    return _has(_COMPUTE, request)


def claims(answer: str, request: str, *, tried: bool) -> list[str]:
    """The clauses which say that something was changed. Unless that was asked for or `tried`, a passive one may be a
    report."""
    pattern = _I_DID
    if tried or _has(rf"\b(?:{_CHANGE}|send)\b|{_GO_AHEAD}", request) or asks_for_later(request):
        pattern += f"|{_IS_DONE}"
    if asks_for_a_change(request):
        pattern += f"|{_WAS_DONE}"
    plain = (sentence for sentence in _sentences(answer) if not _has(_NOT_A_CLAIM, sentence))
    return [clause for sentence in plain for clause in re.split(r",? and (?=I\b)", sentence) if _has(pattern, clause)]


def announces_a_step(answer: str) -> bool:
    """It ends by saying what comes next, such as "I will now read the file"."""
    sentences = [each for each in _sentences(answer) if not _has(r"^(?:please )?(?:one moment|hold on|wait)", each)]
    return any(_has(_INTENT, last) and not _has(_NOT_NOW, last) for last in sentences[-1:])
