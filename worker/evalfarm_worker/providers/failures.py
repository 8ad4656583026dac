"""Classifies a provider's errors. The status alone cannot: a 429 may mean wait, pay, or never.

These lists only make the right answer quicker. For an error that they do not know, the scheduler finds out
whose fault it is from whether other calls succeed.
"""

from __future__ import annotations

import json
import re
from collections.abc import Container, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from evalfarm_core.model.jobs import Outcome
from evalfarm_worker.providers.calls import Response, count, mapping, sequence, string
from evalfarm_worker.providers.limits import wait_in_error, wait_in_headers

OUTCOMES: dict[str, Outcome] = {
    "rate_limited": "throttled",
    "overloaded": "overloaded",
    "quota_exhausted": "blocked",
    "account_blocked": "blocked",
    "bad_credentials": "blocked",
    "unknown_model": "blocked",
    "request_too_large": "impossible",
    "request_filtered": "impossible",
    "request_refused": "fault",
    "unreadable_reply": "unusable",
    "server_error": "fault",
    "timeout": "fault",
}
"""Two more codes, `model_refused` and `cap_spent`, are a model's reply that was sent as an error."""

_REPLIES = ("request_filtered", "model_refused", "cap_spent", "unreadable_reply")
"""The codes that are scored as the actor's reply."""

# Further on, a message may be quoting the request, and a case can say anything.
_MESSAGE_READ = 400
_SHORT_WAIT_SECONDS = 120
# As in "litellm.BadRequestError: OpenAIException - " or "Error code: 400 - ", before the vendor's words.
_GATEWAY_PREFIX = re.compile(r"^(?:[\w.]*(?:error|exception)(?: code: \d+)?(?::| -) ?)+")


class _Kind(NamedTuple):
    codes: frozenset[str]
    words: re.Pattern[str] | None


def _kind(codes: str, words: str = "") -> _Kind:
    return _Kind(frozenset(codes.split()), re.compile(words) if words else None)


_SPENT = _kind(
    "insufficient_quota credit_balance_exhausted organization_spend_limit_exceeded budget_exceeded "
    "project_spend_limit_exceeded organization_usage_limit_exceeded api_key_spend_limit_exceeded "
    "billing_not_active billing_hard_limit_reached billing_error enforced_spend_limit_reached "
    "contract_spend_limit_reached insufficient_user_quota insufficient_credits insufficient_balance "
    "insufficient_funds exceeded_current_quota_error arrearage",
    r"specified (workspace )?api usage limits|key limit exceeded|余额不足"
    r"|insufficient (account )?(credit|balance|funds)|balance is (too low|insufficient|not enough)"
    r"|(exceeded|reached|exhausted).{0,30}(budget\b|spend(ing)? (cap|limit))"
    r"|(budget|spend(ing)? (cap|limit)) (has been |is |was )?(exceeded|reached|exhausted|spent|used up)"
    r"|credits? ((are|is|have been|has been) )?(depleted|exhausted|used up)|(out of|no more) credit",
)
# A rolling daily quota frees room bit by bit, so these are spent only if no short wait comes with them.
_LONG_QUOTA = _kind(
    "payment_required",
    r"per[ _-]?(day|month)|per 86400|\b(daily|weekly|monthly)[ _].{0,20}(quota|limit)"
    r"|token quota is exceeded|out of call volume quota",
)
_BY_CODE_OR_WORDS = {
    "account_blocked": _kind(
        "cmek_key_disabled cmek_key_network_blocked organization_on_hold inference_geo_required "
        "account_deactivated access_terminated unsupported_country_region_territory",
        # Such a message may go on to name a content policy, and must not pass for a filter on one request.
        r"\b(account|organi[sz]ation|resource) (has been|is|was) (temporarily )?"
        r"(suspended|blocked|deactivated|disabled|terminated|on hold)",
    ),
    "request_too_large": _kind(
        "context_length_exceeded exceed_context_size_error request_too_large string_above_max_length "
        "image_too_large image_dimensions_too_large",
        r"^request too large|(prompt|input) is too long|maximum context length|maximum model length"
        r"|exceeds? (the )?(model's )?(available )?context|input token count.{0,40}exceeds"
        r"|tokens \+ .max_new_tokens. must be",
    ),
    "request_filtered": _kind(
        "content_filter content_policy_violation cyber_policy bio_policy misalignment_policy_violation "
        "responsibleaipolicyviolation data_inspection_failed datainspectionfailed moderation_blocked "
        "sensitivecontentdetected inputtextsensitivecontentdetected outputtextsensitivecontentdetected "
        "prohibited_content content_filtered",
        # `invalid_prompt` is a filter at OpenAI but a malformed message at OpenRouter, so the words decide.
        r"content (filtering|management) policy|requires moderation|(input|prompt) was flagged"
        r"|^invalid prompt.{0,100}(safety reasons|usage polic)|^content exists risk|contentpolicyviolation"
        r"|may contain inappropriate content|不安全或敏感内容|^content violates usage guidelines",
    ),
    "model_refused": _kind("refusal"),
    "cap_spent": _kind("max_tokens_exceeded", r"^could not finish the (message|tool call)"),
    "unreadable_reply": _kind("json_validate_failed tool_use_failed output_parse_failed"),
    "overloaded": _kind("overloaded_error server_is_overloaded engine_overloaded"),
}
_MODEL = _kind(
    "model_not_found deploymentnotfound model_decommissioned invalid_model",
    r"\bmodel\b.{0,120}(not found|does not exist)|not a valid model|(invalid|unknown) model\b|model not exist"
    r"|model identifier is invalid",
)
_KEY = _kind(
    "invalid_api_key authentication_error api_key_invalid",
    r"api key (not valid|expired)|(incorrect|invalid|pass a valid) api key",
)
_STATUSES = {
    "rate_limit_exceeded": 429,
    "rate_limit_error": 429,
    "slow_down": 429,
    "resource_exhausted": 429,
    "overloaded_error": 529,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "request_too_large": 413,
    "not_found_error": 404,
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "invalid_image": 400,
}


class ProviderError(NamedTuple):
    code: str
    """What it means to the farm. See `OUTCOMES`."""
    status: int
    fields: Mapping[str, Any] = {}
    """The error object, with the provider's own words under `message`."""

    @property
    def words(self) -> str:
        """The start of the message and the parameter that it names, in lower case."""
        return f"{_message(self.fields)} {string(self.fields.get('param'))}"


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
    said = (error, outer.get("message"), outer.get("Message"), outer.get("detail"), body)
    fields = _unwrapped(mapping(error) or outer | {"message": next(filter(None, map(string, said)), "")})
    if succeeded:
        own = count(mapping(error) or outer, "code") or 0
        status = own if 400 <= own < 600 else status_of(_codes(fields))
    code = _classify(status, fields, response.headers)
    if response.status >= 500 and code in _REPLIES:
        # A filter that is down may use the same code as one that has stopped the request.
        code = _by_status(status, response.headers)
    return ProviderError(code, status, fields)


def status_of(codes: Container[str]) -> int:
    """The HTTP status that an error stands for, when it came inside a 200 or a batch's results."""
    return next((status for code, status in _STATUSES.items() if code in codes), 500)


def _unwrapped(fields: dict[str, Any]) -> dict[str, Any]:
    """OpenRouter says only "Provider returned error", and passes the vendor's own error on as text."""
    with suppress(ValueError, RecursionError):
        raw = mapping(json.loads(string(mapping(fields.get("metadata")).get("raw"))))
        return fields | {name: value for name, value in (mapping(raw.get("error")) or raw).items() if value}
    return fields


def _message(fields: Mapping[str, Any]) -> str:
    return string(fields.get("message"))[:_MESSAGE_READ].lower()


def _codes(fields: Mapping[str, Any]) -> frozenset[str]:
    codes = [
        *(fields.get(name) for name in ("type", "code", "status")),
        mapping(fields.get("metadata")).get("error_type"),
        mapping(fields.get("details")).get("error_code"),
        mapping(fields.get("innererror")).get("code"),
    ]
    for detail in map(mapping, sequence(fields.get("details"))):
        codes.append(detail.get("reason"))
        quotas = (string(mapping(each).get("quotaId")) for each in sequence(detail.get("violations")))
        # Gemini words a day's quota like a minute's, and gives it a short wait too.
        codes += ["insufficient_quota" for quota in quotas if "PerDay" in quota]
    return frozenset(code.lower() for code in codes if isinstance(code, str))


def _classify(status: int, fields: Mapping[str, Any], headers: Mapping[str, str]) -> str:
    codes, message = _codes(fields), _message(fields)
    texts = message, _GATEWAY_PREFIX.sub("", message)

    def says(kind: _Kind) -> bool:
        # A 5xx is about the server, whatever its words seem to say of the request.
        words = kind.words if status < 500 or kind in (_SPENT, _LONG_QUOTA) else None
        return not kind.codes.isdisjoint(codes) or bool(words and any(map(words.search, texts)))

    asked_to_wait = wait_in_headers(headers)
    short_wait = 0 < (asked_to_wait or wait_in_error(fields) or 0) <= _SHORT_WAIT_SECONDS
    # Words about money are less sure than a code: a budget for calls in flight is soon free again.
    if not _SPENT.codes.isdisjoint(codes) or (says(_SPENT) and not (asked_to_wait and short_wait)):
        return "quota_exhausted"
    if named := next((code for code, kind in _BY_CODE_OR_WORDS.items() if says(kind)), None):
        return named
    if status == 402 or says(_LONG_QUOTA):
        return "rate_limited" if short_wait else "quota_exhausted"
    if status == 429 or (asked_to_wait and short_wait and 400 <= status < 500 and status not in (401, 408)):
        return "rate_limited"
    if status < 400 or status in (404, 405, 410) or says(_MODEL):
        return "unknown_model"
    if status in (401, 403, 407) or says(_KEY):
        return "bad_credentials"
    return _by_status(status, headers)


def _by_status(status: int, headers: Mapping[str, str]) -> str:
    if status == 413:
        return "request_too_large"
    if status in (503, 529):
        return "overloaded"
    if status in (408, 504):
        return "timeout"
    if status >= 500 or status in (409, 424, 425, 499) or headers.get("x-should-retry") == "true":
        return "server_error"
    return "request_refused"
