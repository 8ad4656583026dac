"""Vendors' list prices, in US dollars, from the table that genai-prices ships. Nothing is downloaded."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, time
from functools import lru_cache
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from evalfarm_core.model.usage import Prices

_FIELDS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached_input": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}
_STANDARD_TIERS = (None, "auto", "default", "standard", "standard_only")


def list_prices(base_url: str, name: str) -> Prices | None:
    """None unless the table knows both the vendor at that address and the model.

    A name alone is not enough: a gateway or a local server may charge anything for it.
    """
    return _look_up(base_url, name, datetime.now(UTC).date()) if _may_be_a_vendor(base_url) else None


def has_standard_prices(options: dict[str, Any]) -> bool:
    """False if the options ask for a tier of service with prices of its own, such as "priority"."""
    return all(options.get(name) in _STANDARD_TIERS for name in ("service_tier", "speed"))


def _may_be_a_vendor(base_url: str) -> bool:
    """Loading the table takes most of a second, which a local server need not wait for."""
    parts = urlsplit(base_url)
    try:
        ip_address(parts.hostname or "")
    except ValueError:
        return parts.scheme == "https" and "." in (parts.hostname or "")
    return False


@lru_cache(maxsize=256)
def _look_up(base_url: str, name: str, day: date) -> Prices | None:
    from genai_prices.data_snapshot import get_snapshot

    try:
        vendor, model = get_snapshot().find_provider_model(name, None, None, base_url)
    except LookupError:
        return None
    if not _is_at(vendor.api_pattern, base_url):
        return None
    # Some vendors charge less at night. A cost cap must hold at any hour.
    hours = [model.get_prices(datetime.combine(day, time(hour), UTC)) for hour in range(24)]
    dearest = max(hours, key=lambda listed: _amount(listed.output_mtok) or 0)
    amounts = {ours: _amount(getattr(dearest, theirs)) for ours, theirs in _FIELDS.items()}
    if amounts["input"] is None or amounts["output"] is None:
        return None
    return Prices.model_validate(amounts | {"listed": True})


def _is_at(pattern: str, base_url: str) -> bool:
    """The table's patterns also fit hosts that only begin like a vendor's, and Azure's hosted gateways."""
    host, found = urlsplit(base_url).hostname or "", re.match(pattern, base_url)
    # A pattern that ends in a dot leaves only the top-level domain open.
    rest = f"https://{host}"[found.end() :] if found else host
    is_whole = not rest or (pattern.endswith(".") and "." not in rest)
    return is_whole and not host.endswith(".azure-api.net")


def _amount(price: Any) -> float | None:
    """Of a price that rises for very long prompts, the first tier."""
    return None if price is None else float(getattr(price, "base", price))
