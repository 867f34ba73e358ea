"""Every operation as a form and an action, so that one needs no page of its own."""

from collections import defaultdict
from typing import Any

from famulus.core.errors import BadInput, NotFound
from famulus.engine.operation import AnyOperation, Operation
from famulus.features.operations.slash import as_markdown
from famulus.ui.dashboard.rendering import version_of
from famulus.ui.dashboard.web import ANYONE, Call, Data, Done, Routes
from famulus.ui.offers import read_offer

routes = Routes(ANYONE)  # each operation has its own permission


@routes.page("/commands", "operations.html", "")
async def forms(call: Call) -> Data:
    groups: dict[str, list[AnyOperation]] = defaultdict(list)
    for operation in call.engine.registry.all(Operation).values():
        if not operation.refusal(call.caller, {}):
            groups[operation.group].append(operation)
    return {"groups": dict(sorted(groups.items())), "settled": True}


@routes.action("operations/{operation:path}")
async def run(call: Call) -> Done:
    name = call.request.path_params["operation"].replace("/", " ")
    if not (operation := call.engine.registry.all(Operation).get(name)):
        raise NotFound("There is no such operation.")
    typed, is_page = _typed(call, operation), "x-famulus-page" in call.request.headers
    agreed_to = typed.pop("agreed_to", "")
    result = await operation.run(call.caller, typed)
    if result.question:
        question = f"{result.quoted}\n{result.question}".strip()
        if not is_page:
            raise BadInput(f"{question} To go ahead, send it again with yes.")
        if agreed_to != version_of(question):  # what it would do may have changed while the person was reading
            return Done(question=question, version=version_of(question))
        result = await operation.run(call.caller, typed | {"yes": True})
    text = call.engine.redactor.redact(as_markdown(result))
    if is_page:
        offers = [(offer.label, *read_offer(call.engine.registry, offer)) for offer in result.offers]
        return Done(text, html=call.render("result.html", text=text, offers=offers))
    return Done(text, data=result.data)


def _typed(call: Call, operation: AnyOperation) -> dict[str, Any]:
    """A form sends its empty fields too, and they count as not given."""
    lists = {each.name for each in operation.parameters if each.many}
    texts = {name: call.text(name) for name in call.form if call.text(name)}
    return texts | {name: [str(each) for each in call.form.getlist(name)] for name in lists & texts.keys()}
