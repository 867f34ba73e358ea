"""Looks one model up in genai-prices. Run as a program, because the table takes 27 MB that never come back."""

import json
import sys
from datetime import UTC, datetime
from typing import Any

_FIELDS = {"input": "input", "output": "output", "cached_input": "cache_read", "cache_write": "cache_write"}


def look_up(model: str, provider_id: str, url: str) -> dict[str, Any]:
    from genai_prices import Usage, calc_price

    # At a reseller that the table lacks, the maker's price is a better basis for a budget than none.
    places: list[dict[str, Any]] = [{"provider_id": provider_id} if provider_id else {"provider_api_url": url}, {}]
    for place in places:
        try:
            found = calc_price(Usage(), model if place else model.rpartition("/")[2], **place).model
        except LookupError:
            continue
        prices = found.get_prices(datetime.now(UTC))
        rates = {name: getattr(prices, f"{field}_mtok", None) for name, field in _FIELDS.items()}
        price = {name: float(getattr(rate, "base", rate)) for name, rate in rates.items() if rate is not None}
        if model.endswith(":free") and not price:
            price = {"input": 0, "output": 0}
        return {"price": price if {"input", "output"} <= price.keys() else None, "window": found.context_window}
    return {}


if __name__ == "__main__":
    print(json.dumps(look_up(*sys.argv[1:])))
