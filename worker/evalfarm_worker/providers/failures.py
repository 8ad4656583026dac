"""Classifies a provider's errors. The status alone cannot: a 429 may mean wait, pay, or never."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from evalfarm_core.model.jobs import Outcome
from evalfarm_worker.providers.calls import Response, mapping, sequence, string

# Further on, a message may be quoting the request, and a case can say anything.
_MESSAGE_READ = 400

_QUOTA_CODES = {
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "api_key_spend_limit_exceeded",
    "billing_not_active",
    "billing_hard_limit_reached",
    "billing_error",
    "enforced_spend_limit_reached",
    "payment_required",
}
_QUOTA = re.compile(
    r"specified (workspace )?api usage limits|credit balance is too low|insufficient (credits|balance)"
    r"|key limit exceeded"
)
_SIZE_CODES = {
    "context_length_exceeded",
    "exceed_context_size_error",
    "request_too_large",
    "string_above_max_length",
}
_SIZE = re.compile(
    r"^request too large|prompt is too long|maximum context length|maximum model length"
    r"|exceeds? (the )?(available )?context|input token count.{0,40}exceeds"
)
_FILTER_CODES = {
    "content_filter",
    "content_policy_violation",
    "invalid_prompt",
    "cyber_policy",
    "responsibleaipolicyviolation",
}
_FILTER = re.compile(r"content (filtering|management) policy|requires moderation|input was flagged")
_MODEL_CODES = {"model_not_found", "deploymentnotfound", "model_decommissioned", "invalid_model"}
_MODEL = re.compile(
    r"\bmodel\b.{0,120}(not found|does not exist)|not a valid model|(invalid|unknown) model\b|model not exist"
)
_KEY_CODES = {"invalid_api_key", "authentication_error", "api_key_invalid"}
_KEY = re.compile(r"api key (not valid|expired)|(incorrect|invalid|pass a valid) api key")
_OVERLOAD_CODES = {"overloaded_error", "server_is_overloaded", "engine_overloaded"}
# For an error that came with HTTP 200 and no number of its own.
_STATUSES = {
    "rate_limit_exceeded": 429,
    "rate_limit_error": 429,
    "slow_down": 429,
    "resource_exhausted": 429,
    "permission_error": 403,
    "not_found_error": 404,
    "invalid_request_error": 400,
}


OUTCOMES: dict[str, Outcome] = {
    "rate_limited": "throttled",
    "overloaded": "overloaded",
    "quota_exhausted": "blocked",
    "bad_credentials": "blocked",
    "unknown_model": "blocked",
    "request_too_large": "impossible",
    "request_filtered": "impossible",
    "request_refused": "impossible",
    "server_error": "fault",
    "timeout": "fault",
}


class ProviderError(NamedTuple):
    code: str
    """What it means to the farm: a key of `OUTCOMES`."""
    status: int
    fields: Mapping[str, Any] = {}
    """The error object, with the provider's own words under `message`."""

    @property
    def words(self) -> str:
        """The start of the message and the parameter that it names, in lower case."""
        return f"{_message(self.fields)} {string(self.fields.get('param'))}"


def _message(fields: Mapping[str, Any]) -> str:
    return string(fields.get("message"))[:_MESSAGE_READ].lower()


def error_in(response: Response) -> ProviderError | None:
    """The error that a response carries, whatever its status says."""
    status, body = response.status, response.body
    if isinstance(body, list) and body:
        body = body[0]
    outer = mapping(body)
    error = outer.get("error") or mapping(next(iter(sequence(outer.get("choices"))), None)).get("error")
    succeeded = 200 <= status < 300
    if succeeded and not error and "error" not in (outer.get("object"), outer.get("type")):
        return None
    fields = mapping(error) or outer | {
        "message": string(error)
        or string(outer.get("message"))
        or string(outer.get("detail"))
        or string(body)
    }
    codes = _codes(fields)
    if succeeded:
        own = fields.get("code")
        named = next((meant for code, meant in _STATUSES.items() if code in codes), 500)
        status = own if isinstance(own, int) and 400 <= own < 600 else named
    code = _classify(status, codes, _message(fields))
    if code == "request_refused" and response.headers.get("x-should-retry") == "true":
        code = "server_error"
    return ProviderError(code, status, fields)


def _codes(fields: dict[str, Any]) -> frozenset[str]:
    codes = [
        *(fields.get(name) for name in ("type", "code", "status")),
        mapping(fields.get("metadata")).get("error_type"),
        mapping(fields.get("details")).get("error_code"),
        mapping(fields.get("innererror")).get("code"),
    ]
    for detail in map(mapping, sequence(fields.get("details"))):
        codes.append(detail.get("reason"))
        quotas = (string(mapping(each).get("quotaId")) for each in sequence(detail.get("violations")))
        # Gemini words a day's quota like a minute's.
        codes += ["insufficient_quota" for quota in quotas if "PerDay" in quota]
    return frozenset(code.lower() for code in codes if isinstance(code, str))


def _classify(status: int, given: frozenset[str], message: str) -> str:
    def says(codes: set[str], words: re.Pattern[str]) -> bool:
        return not codes.isdisjoint(given) or (status < 500 and bool(words.search(message)))

    if status == 402 or says(_QUOTA_CODES, _QUOTA):
        return "quota_exhausted"
    if status == 413 or says(_SIZE_CODES, _SIZE):
        return "request_too_large"
    if says(_FILTER_CODES, _FILTER):
        return "request_filtered"
    if status in (503, 529) or not _OVERLOAD_CODES.isdisjoint(given):
        return "overloaded"
    if status == 429:
        return "rate_limited"
    if status < 400 or status in (404, 405, 410) or says(_MODEL_CODES, _MODEL):
        return "unknown_model"
    if status in (401, 403, 407) or says(_KEY_CODES, _KEY):
        return "bad_credentials"
    if status >= 500 or status in (408, 409, 424, 425, 499):
        return "timeout" if status in (408, 504) else "server_error"
    return "request_refused"
