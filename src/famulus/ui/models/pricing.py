"""Offering to enter the price of a model that the price table lacks."""

import asyncio
import re
from contextlib import aclosing

from famulus.config import set_setting
from famulus.core.config import Config
from famulus.core.model import Price
from famulus.ui.models.lookup import catalog_for
from famulus.ui.models.questions import ask
from famulus.ui.models.selection import tell

_AMOUNT = r"\$?(\d{1,5}(?:[.,]\d+)?)"
_TWO_AMOUNTS = re.compile(rf"{_AMOUNT}[,;]?[\s/]+{_AMOUNT}")


def offer_price(config: Config) -> None:
    if asyncio.run(_price(config)):
        return
    tell("This model's price is unknown, so it counts as very dear against the spending limits.")
    while typed := ask("Dollars per million tokens in and out, such as 3 15 (or Enter to skip)", ""):
        if found := _TWO_AMOUNTS.fullmatch(typed):
            input, output = (float(amount.replace(",", ".")) for amount in found.groups())
            set_setting(config.home, "model.price", {"input": input, "output": output})
            return
        tell("Give two numbers with a space between them.")


async def _price(config: Config) -> Price | None:
    async with aclosing(catalog_for(config)) as catalog:
        return await catalog.price(catalog.get().id)
