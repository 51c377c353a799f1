"""Retrying during an outage: which errors are transient, how long to wait, and when to give up."""

from __future__ import annotations

import errno
import os
import re
import time
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from headrace._core.errors import ArgumentError, StoreError
from headrace._core.pool import Executor, this_thread

T = TypeVar("T")

SETTING = "HEADRACE_RETRY_SECONDS"

_RETRY_SECONDS = 90.0
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 5.0
_LONGEST_WAIT_SECONDS = 600.0
"""The limit for a store that sends Retry-After, or that is still serving our other requests."""
_POLL_SECONDS = 0.1
_QUIET_SECONDS = 10.0
_HURRY_SECONDS = 2.0

_THROTTLED = frozenset({429, 503})
_BUSY = _THROTTLED | {408, 500, 502, 504, *range(520, 525)}
_ERRNOS = frozenset({errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH})
# Errors are matched by name, since most of the stores' libraries are not installed.
_TRANSIENT = frozenset(
    {
        *("ConnectionError", "TimeoutError", "gaierror", "IncompleteRead", "CutShort"),
        *("ClientConnectionError", "ClientPayloadError"),  # aiohttp
        "HTTPClientError",  # botocore
        *("NetworkError", "RemoteProtocolError", "TimeoutException"),  # httpx
        *("ChunkedEncodingError", "ProxyError", "Timeout"),  # requests
        *("ServiceRequestError", "ServiceResponseError"),  # Azure
    }
)
_PERMANENT = frozenset({"ClientSSLError", "SSLCertVerificationError", "OfflineModeIsEnabled"})

_SINGLE_TRY: Sequence[bool] = []
_answered: dict[str, float] = {}
"""For each host that has throttled a request, when it last answered one."""
_warned: dict[str, float] = {}


class CutShort(StoreError):
    """A reply ended before its length."""


class BadStatus(StoreError):
    def __init__(self, status: int, reason: str, headers: Mapping[str, str]) -> None:
        super().__init__(f"the server answered {status} {reason}")
        self.status, self.headers = status, headers


def retry_seconds() -> float:
    """This is read from the environment, so that it reaches every thread and worker process."""
    text = os.environ.get(SETTING)
    if text and not re.fullmatch(r"\d*\.?\d+", text):
        raise ArgumentError(f"{SETTING} must be a number of seconds, not {text!r}")
    return float(text or _RETRY_SECONDS)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def http_reply_of(error: BaseException) -> tuple[int, dict[str, str]]:
    """The HTTP status behind an error, or 0, and the headers in lower case."""
    for cause in _causes(error):
        reply: Any = getattr(cause, "response", None)
        if isinstance(reply, dict):  # botocore
            about = reply.get("ResponseMetadata", {})
            return about.get("HTTPStatusCode", 0), about.get("HTTPHeaders", {})
        reply = cause if reply is None else reply
        for name in ("status_code", "status", "code"):
            if isinstance(status := getattr(reply, name, None), int):
                headers = getattr(reply, "headers", None) or {}
                return status, {key.lower(): value for key, value in headers.items()}
    return 0, {}


def is_transient(error: BaseException) -> bool:
    names = {kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__}
    if names & _PERMANENT:
        return False
    unreachable = getattr(error, "errno", None) in _ERRNOS
    return unreachable or bool(names & _TRANSIENT) or http_reply_of(error)[0] in _BUSY


def _retry_after(headers: Mapping[str, str]) -> float:
    from email.utils import mktime_tz, parsedate_tz

    if (text := headers.get("retry-after", "").strip()).isdecimal():
        return float(text)
    if until := parsedate_tz(text):
        now = parsedate_tz(headers.get("date", ""))  # The two clocks may differ.
        return mktime_tz(until) - (mktime_tz(now) if now else time.time())
    used_up = re.search(r"\br=0; *t=(\d+)", headers.get("ratelimit", ""))
    return float(used_up[1]) if used_up else 0.0


def with_retries(host: str, request: Callable[[], T]) -> T:
    """Retries while the error is transient and time is left, and then raises the last error."""
    if this_thread.stop is _SINGLE_TRY:
        executor = Executor(1)
        task = executor.submit(request)
        if not executor.finished.wait(_HURRY_SECONDS):
            raise TimeoutError
        return task.result()
    began, pause = None, _FIRST_PAUSE_SECONDS
    while True:
        try:
            result = request()
        except Exception as error:
            if not is_transient(error):
                raise
            now, (status, headers) = time.monotonic(), http_reply_of(error)
            since = began = now if began is None else began
            if status in _THROTTLED and now - began < _LONGEST_WAIT_SECONDS:
                since = max(began, _answered.setdefault(host, began))
            left, asked = since + retry_seconds() - now, _retry_after(headers)
            if left <= 0 or asked > max(left, _LONGEST_WAIT_SECONDS):
                raise
            if now + asked - since > _QUIET_SECONDS:
                _warn(host, max(left, asked))
            # Jitter keeps threads that failed together from retrying together.
            jittered = pause * (1 - os.urandom(1)[0] / 512)
            if not _slept(max(asked, 0) + min(jittered, left)):
                raise
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        else:
            if host in _answered:
                _answered[host] = time.monotonic()
            return result


def _slept(seconds: float) -> bool:
    until = time.monotonic() + seconds
    while not this_thread.stop and (left := until - time.monotonic()) > 0:
        time.sleep(min(left, _POLL_SECONDS))
    return not this_thread.stop


def _warn(host: str, left: float) -> None:
    import logging

    if (now := time.monotonic()) >= _warned.get(host, now):
        _warned[host] = now + left
        message = "%s is down or busy. Waiting for it for up to %.0f more seconds"
        logging.getLogger("headrace").warning(message, host, left)


def in_loop(loop: Any, request: Coroutine[Any, Any, T]) -> T:
    """Unlike fsspec's `sync`, it ends the request on Ctrl-C, or once its iterator is closed."""
    from asyncio import run_coroutine_threadsafe

    future = run_coroutine_threadsafe(request, loop)
    try:
        while not future.done():
            with suppress(TimeoutError):
                future.exception(_POLL_SECONDS)
            if this_thread.stop and not future.done():
                raise StoreError("the request was given up")
        return future.result()
    finally:
        future.cancel()


@contextmanager
def stopped_by(stop: Sequence[bool]) -> Iterator[None]:
    """In this block, this thread waits for a store only while `stop` is empty."""
    before, this_thread.stop = this_thread.stop, stop
    try:
        yield
    finally:
        this_thread.stop = before


@contextmanager
def optional_requests() -> Iterator[None]:
    """For work that is not essential. Each request gets one short try, and the first that
    fails ends the block."""
    with stopped_by(_SINGLE_TRY), suppress(StoreError):
        yield
