"""A backend on an S3 bucket. The endpoint and credentials come from the standard AWS settings."""

from __future__ import annotations

import base64
import hashlib
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from tenacity import Retrying, retry_if_exception, wait_exponential, wait_random

from evalfarm_core.errors import BadInput
from evalfarm_storage.backend import Blob
from evalfarm_storage.keys import check_key, check_prefix, is_key
from evalfarm_storage.s3_errors import Failure, code_of, explain, is_transient, status_of

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

T = TypeVar("T")

_ATTEMPTS = 8
_BACKOFF = wait_exponential(multiplier=0.04, max=1.2) + wait_random(0, 0.04)
_NO_RETRY_AFTER_SECONDS = 8.0
_SMALL_BODY = 64 * 1024
_CONFIG = Config(
    connect_timeout=3,
    read_timeout=5,
    max_pool_connections=64,
    tcp_keepalive=True,
    # botocore's own retries leave out 409, 429 and a body that breaks off, and have no deadline.
    retries={"mode": "standard", "total_max_attempts": 1},
    # Some servers store the default checksum's framing inside the object. Store checks every read anyway.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)


class S3Backend:
    poll_seconds = 0.25
    metered = True

    def __init__(self, bucket: str, prefix: str = "", *, sleep: Callable[[float], None] = time.sleep) -> None:
        location = f"s3://{bucket}/{prefix}".rstrip("/")
        self._bucket = bucket
        self._root = f"{prefix}/" if prefix else ""
        self._sleep = sleep
        self._client = _connect(location)
        self._name = f"{location} at {urlsplit(self._client.meta.endpoint_url).netloc.rpartition('@')[2]}"
        self._has_worked = False

    def read(self, key: str) -> Blob | None:
        return self._retrying(partial(self._get, key)) if is_key(key) else None

    def create(self, key: str, data: bytes) -> bool:
        check_key(key)
        return self._write(key, data, IfNoneMatch="*")

    def replace(self, key: str, data: bytes, version: str) -> bool:
        check_key(key)
        # Some MinIO releases let If-Match create an absent key, which would undo a delete. Looking
        # first narrows that to a delete that lands between these two requests.
        if not version or self.read(key) is None:
            return False
        return self._write(key, data, IfMatch=version)

    def version(self, key: str) -> str | None:
        return self._retrying(partial(self._head, key)) if is_key(key) else None

    def keys(self, prefix: str, after: str = "") -> Iterator[str]:
        # SeaweedFS lists folder by folder, which is not the order of the keys.
        return iter(sorted(key for key, _ in self._list(prefix, after) if key > after))

    def size(self, prefix: str) -> int:
        return sum(size for _, size in self._list(prefix))

    def delete(self, key: str) -> None:
        check_key(key)
        self._retrying(partial(self._delete, key))

    def _list(self, prefix: str, after: str = "") -> Iterator[tuple[str, int]]:
        check_prefix(prefix)
        request: dict[str, Any] = {"Bucket": self._bucket, "Prefix": self._root + prefix}
        if after:
            request["StartAfter"] = self._root + after
        while True:
            page = self._retrying(partial(self._client.list_objects_v2, **request))
            for entry in page.get("Contents", ()):
                # Consoles add markers for folders.
                if (key := entry["Key"].removeprefix(self._root)) and not key.endswith("/"):
                    yield key, entry["Size"]
            if not page.get("IsTruncated"):
                return
            request["ContinuationToken"] = page["NextContinuationToken"]

    def _write(self, key: str, data: bytes, **condition: str) -> bool:
        # SeaweedFS queues rival writers of a key some 2 s apart, and holds writes for about 15 s after
        # it starts. A server that still answers a read is busy, not down, and is given longer.
        return self._retrying(partial(self._put, key, data, **condition), partial(self._answers, key))

    def _answers(self, key: str) -> bool:
        try:
            self._head(key)
        except (BotoCoreError, ClientError):
            return False
        return True

    def _head(self, key: str) -> str | None:
        try:
            return self._client.head_object(Bucket=self._bucket, Key=self._root + key).get("ETag")
        except ClientError as error:
            if status_of(error) == 404:
                return None
            raise

    def _get(self, key: str) -> Blob | None:
        try:
            reply = self._client.get_object(Bucket=self._bucket, Key=self._root + key)
        except ClientError as error:
            # Any other 404 is a missing bucket, or a proxy with nothing behind it.
            if code_of(error) == "NoSuchKey":
                return None
            raise
        blob = Blob(reply["Body"].read(), reply.get("ETag", ""))
        # SeaweedFS answers for a folder with no bytes and a blank tag. An empty object has a real tag.
        return blob if blob.data or blob.version.strip('"') else None

    def _put(self, key: str, data: bytes, **condition: Any) -> bool:
        # A bucket with Object Lock refuses a write with no checksum, and every server knows this one.
        md5 = base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()
        try:
            self._client.put_object(
                Bucket=self._bucket, Key=self._root + key, Body=data, ContentMD5=md5, **condition
            )
        except ClientError as error:
            if status_of(error) == 412 or ("IfMatch" in condition and code_of(error) == "NoSuchKey"):
                return False
            raise
        return True

    def _delete(self, key: str) -> None:
        try:
            self._client.delete_object(Bucket=self._bucket, Key=self._root + key)
        except ClientError as error:
            if code_of(error) != "NoSuchKey":
                raise

    def _retrying(self, request: Callable[[], T], is_only_busy: Callable[[], bool] = lambda: False) -> T:
        deadline = time.monotonic() + _NO_RETRY_AFTER_SECONDS
        retrying = Retrying(
            retry=retry_if_exception(lambda error: isinstance(error, Failure) and is_transient(error)),
            stop=lambda state: (
                state.attempt_number >= _ATTEMPTS or (time.monotonic() > deadline and not is_only_busy())
            ),
            wait=_BACKOFF,
            sleep=self._sleep,
            reraise=True,
        )
        try:
            result = retrying(request)
        except (BotoCoreError, ClientError) as error:
            raise explain(error, self._name, has_worked=self._has_worked) from None
        self._has_worked = True
        return result


def _connect(location: str) -> S3Client:
    try:
        # A session of its own, because boto3's default one is not safe across threads.
        client = boto3.Session().client("s3", config=_CONFIG)
        _ = urlsplit(client.meta.endpoint_url).port
    except (BotoCoreError, ClientError) as error:
        raise explain(error, location, has_worked=False) from None
    except ValueError:
        raise BadInput(
            f"The store {location} cannot be opened with these AWS settings. Check that AWS_ENDPOINT_URL "
            "is a whole address, such as http://localhost:9000, or unset it for AWS itself."
        ) from None
    client.meta.events.register("before-sign.s3.PutObject", _send_small_body_at_once)
    return client


def _send_small_body_at_once(request: Any, **_: Any) -> None:
    # Waiting for "100 Continue" costs a round trip, which only a large body is worth.
    if "Expect" in request.headers and len(request.data.getbuffer()) <= _SMALL_BODY:
        del request.headers["Expect"]
