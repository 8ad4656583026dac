"""Certificate checks for a broker's address."""

from __future__ import annotations

from urllib.parse import parse_qs


def verifying(broker: str) -> str:
    """A rediss:// address that checks the certificate and host name, unless it has options that say not to.

    Given no options, kombu would accept any certificate.
    """
    if not broker.startswith("rediss://"):
        return broker
    _, has_options, query = broker.partition("?")
    options = parse_qs(query)
    if "ssl_cert_reqs" not in options:
        broker += f"{'&' if has_options else '?'}ssl_cert_reqs=required"
    opted_out = options.get("ssl_cert_reqs") in (["none"], ["CERT_NONE"])
    return broker if opted_out or "ssl_check_hostname" in options else f"{broker}&ssl_check_hostname=true"
