"""Why a job has no result, by code, in words that quote no case and no provider."""

from __future__ import annotations

CAUSES = {
    "truncated": "the reply was cut off at its token cap; raise max_tokens under [{role}]",
    "empty_reply": "the reply was empty, filtered or a refusal",
    "unreadable_reply": "the reply held no single object of the right shape; try a stronger [{role}] model",
    "wrong_criteria": "the reply did not judge each criterion exactly once",
    "quoted_verdict": "the only verdict in the reply was one that the actor had written",
    "bad_proposal": "the proposal cited no training case, changed nothing or broke a bound",
    "malformed_response": "the server's answer was not what its API promises; check api and base_url",
    "server_error": "the provider answered with an error",
    "timeout": "no reply came in time; raise timeout under [{role}]",
    "connection_lost": "the connection dropped before the reply was whole",
    "no_connection": "the provider could not be reached; check base_url and the network",
    "rate_limited": "the provider's rate limit was reached",
    "overloaded": "the provider is overloaded",
    "request_too_large": "the request is larger than the whole token limit or the model's context",
    "not_supported": "the case has tools or images, and the api of [{role}] carries only text",
    "request_refused": "the provider refused the request",
    "request_filtered": "the provider's content filter rejected the request",
    "request_adapted": "the server refused the form of the request; the next try uses another",
    "server_check": "it waited for a check that the server reads every system message",
    "cache_warming": "it waited for another call to cache the instructions",
    "reply_too_large": "the response was larger than 8 MiB; set max_tokens under [{role}]",
    "quota_exhausted": "the provider says that quota or credit is used up; add some",
    "account_blocked": "the provider refuses this account; see its message",
    "bad_credentials": "the provider refused the key; check the variable that api_key_env names",
    "missing_key": "a variable that api_key_env or headers_env names is not set where the workers run",
    "unknown_model": "the provider does not know the model or the address; check [{role}] and base_url",
    "bad_function": "the function that the settings name could not be loaded where the workers run",
    "function_failed": "the actor's function raised an exception, returned no reply, or ended its process",
    "version_changed": "the application's version has changed since the run began; start a new run",
    "no_batch_api": "the provider has no batch API at that address; run without --batch",
    "batch_expired": "the provider did not run the requests in time",
    "batch_queue_full": "the provider's batch queue is full",
    "batch_too_large": "the provider takes only smaller batches",
    "batch_failed": "the provider refused the whole batch",
    "batch_not_created": "the provider never confirmed the batch, and does not list it",
    "batch_not_found": "the provider does not know a batch that it took; if the key has changed, put the "
    "old one back and resume the run; otherwise resuming sends, and pays for, those requests again",
    "batch_lost": "the provider no longer has the batch's results",
    "check_crashed": "a check could not be carried out",
    "damaged_input": "something that the job needs is damaged in the store; run `evalfarm verify`",
    "worker_error": "the worker failed unexpectedly; its log names the kind of error",
    "store_away": "the worker could not read the store",
    "expired": "no worker could start it in time",
    "draining": "its worker was stopping",
    "worker_lost": "every worker that took the job was lost",
    "evidence_mismatch": "the stored result is not of this job; run `evalfarm verify`",
    "not_run": "it was not run, since nothing before it had succeeded",
}


def describe(code: str, role: str | None) -> str:
    return CAUSES.get(code, code).format(role=role or "judge")


def cause_of(code: str) -> str:
    """What happened, without the advice."""
    return CAUSES.get(code, code).partition(";")[0]
