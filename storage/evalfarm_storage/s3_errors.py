"""Which of boto3's failures are worth another try, and what to tell a person about the others.

No message quotes an exception or a reply's text: either can hold a key or a signed header.
"""

from __future__ import annotations

import re

from botocore import exceptions as boto

from evalfarm_core.errors import BadInput, EvalfarmError, Unreachable

Failure = boto.BotoCoreError | boto.ClientError

_CHECK_KEYS = "Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, or AWS_PROFILE."
_CHECK_ENDPOINT = "Check that the server is up, and that AWS_ENDPOINT_URL is the address of its S3 API."
_WRONG_KEYS = f"does not accept the credentials. {_CHECK_KEYS}"
_WRONG_REGION = "is in another region. Set AWS_DEFAULT_REGION to the bucket's."
_SETTINGS_FAULTS = {
    "NoSuchBucket": "has no such bucket. Create the bucket, or correct its name in the store setting.",
    "InvalidBucketName": "has a name that no bucket can have. Correct the store setting.",
    "InvalidAccessKeyId": _WRONG_KEYS,
    "SignatureDoesNotMatch": _WRONG_KEYS,
    "InvalidToken": _WRONG_KEYS,
    "InvalidTokenId": _WRONG_KEYS,
    "ExpiredToken": "says that the credentials have expired. Renew them.",
    "RequestTimeTooSkewed": "disagrees with this machine about the time. Set the clock.",
    "AuthorizationHeaderMalformed": _WRONG_REGION,
    "PermanentRedirect": _WRONG_REGION,
}
_DENIED = (
    f"denies access. {_CHECK_KEYS} They need s3:GetObject, s3:PutObject and s3:DeleteObject under the "
    "prefix, and s3:ListBucket on the bucket. SSE-KMS also needs kms:GenerateDataKey and kms:Decrypt."
)
_LINK_FAILURES = (boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError)


def code_of(error: Failure) -> str:
    code = error.response.get("Error", {}).get("Code") if isinstance(error, boto.ClientError) else None
    return code if code and re.fullmatch(r"[A-Za-z.]{1,40}", code) else ""


def status_of(error: Failure) -> int:
    """The HTTP status, or 0 if there was no reply."""
    if isinstance(error, boto.ClientError):
        return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    return 0


def is_transient(error: Failure) -> bool:
    # 409 is another write in progress, and says nothing of who won. R2 answers a busy key with 429.
    status = status_of(error)
    return (
        (isinstance(error, _LINK_FAILURES) and not _is_unsendable(error))
        or status in (408, 409, 429)
        or (status >= 500 and status != 501)
        or code_of(error) == "RequestTimeout"
    )


def explain(error: Failure, store: str, *, has_worked: bool) -> EvalfarmError:
    """Settings that worked a moment ago are not bad input: the work can go on once they are put right."""
    message = f"The store {store} {_problem(error)}"
    return Unreachable(message) if has_worked or is_transient(error) else BadInput(message)


def _is_unsendable(error: Failure) -> bool:
    """The HTTP library refused a header, as it does when a key was saved with its line break."""
    return isinstance(error, boto.HTTPClientError) and isinstance(error.kwargs.get("error"), ValueError)


def _problem(error: Failure) -> str:
    if _is_unsendable(error):
        return f"cannot be sent credentials that hold a line break or other stray character. {_CHECK_KEYS}"
    if isinstance(error, boto.NoCredentialsError | boto.PartialCredentialsError):
        return "needs credentials. Set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
    if isinstance(error, boto.ProfileNotFound):
        return "cannot be opened: AWS_PROFILE names no profile in the AWS settings. Correct or unset it."
    if isinstance(error, boto.SSLError):
        return "failed the TLS handshake. Check AWS_ENDPOINT_URL; a private authority goes in AWS_CA_BUNDLE."
    if isinstance(error, _LINK_FAILURES):
        return f"does not answer ({type(error).__name__}). {_CHECK_ENDPOINT}"
    if not isinstance(error, boto.ClientError):
        return f"cannot be used with these AWS settings ({type(error).__name__}). {_CHECK_KEYS}"
    status, code = status_of(error), code_of(error)
    if code in _SETTINGS_FAULTS:
        return _SETTINGS_FAULTS[code]
    if status in (401, 403):
        return _DENIED
    answer = f"answered HTTP {status} {code}".rstrip()
    if status == 501:
        return f"{answer}. It must support conditional writes (If-None-Match and If-Match on PUT)."
    if is_transient(error):
        return f"{answer}. Check the server's load, free space and log, and try again."
    return f"{answer}. {_CHECK_ENDPOINT}"
