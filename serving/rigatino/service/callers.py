"""Identifies callers by API key, and enforces their rate limits."""

import hashlib
import hmac
import math
import time
from typing import NamedTuple

from limits import RateLimitItem, parse_many
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from rigatino.errors import OverloadedError, SetupError, UnauthorizedError
from rigatino.settings import Settings

ANONYMOUS = "anonymous"
_DEFAULT_LIMIT_NAME = "*"


class Caller(NamedTuple):
    key_name: str  # appears in logs and metrics
    key_id: str  # owns jobs and cache entries; empty without authentication
    group: str  # the unit of fair scheduling and rate limiting: `key_id`, or else the network address


class RateLimitError(OverloadedError):
    def __init__(self, limit: RateLimitItem, retry_after_seconds: int) -> None:
        super().__init__(f"The rate limit of {limit} is exceeded. Retry after {retry_after_seconds} s.")
        self.retry_after_seconds = retry_after_seconds


class CallerRegistry:
    def __init__(self, settings: Settings) -> None:
        named_keys = [(f"key-{number}", key) for number, key in enumerate(settings.api_keys, 1)]
        self._callers: dict[bytes, Caller] = {}
        for name, key in (*named_keys, *settings.named_api_keys.items()):
            secret = key.get_secret_value().encode()
            # The ID is stored with jobs, so it must not make a weak key cheap to guess.
            key_id = hashlib.pbkdf2_hmac("sha256", secret, b"rigatino-key-id", 20_000, 16).hex()
            self._callers[secret] = Caller(name, key_id, key_id)
        names = {caller.key_name for caller in self._callers.values()} or {ANONYMOUS}
        self._limits = {name: _parse_limits(name, text, names) for name, text in settings.rate_limits.items()}
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    def identify_caller(self, token: bytes, address: str) -> Caller:
        """Raises UnauthorizedError if keys are configured and `token` is none of them."""
        if not self._callers:
            return Caller(ANONYMOUS, "", address)
        matches = [caller for secret, caller in self._callers.items() if hmac.compare_digest(token, secret)]
        if not matches:
            raise UnauthorizedError("The API key is missing or invalid. Send it as `Authorization: Bearer KEY`.")
        return matches[0]

    def count_request(self, caller: Caller) -> None:
        """Raises RateLimitError, without counting the request, if it would exceed one of the caller's limits."""
        limits = self._limits.get(caller.key_name) or self._limits.get(_DEFAULT_LIMIT_NAME, [])
        for limit in limits:
            if not self._limiter.test(limit, caller.group):
                reset_time = self._limiter.get_window_stats(limit, caller.group).reset_time
                raise RateLimitError(limit, max(1, math.ceil(reset_time - time.time())))
        for limit in limits:
            self._limiter.hit(limit, caller.group)


def _parse_limits(key_name: str, text: str, known_names: set[str]) -> list[RateLimitItem]:
    if key_name not in (_DEFAULT_LIMIT_NAME, *known_names):
        names = ", ".join(sorted(known_names))
        raise SetupError(f"RIGATINO_RATE_LIMITS names the unknown key '{key_name}'. The key names are {names}.")
    try:
        return parse_many(text)
    except ValueError:
        raise SetupError(f"RIGATINO_RATE_LIMITS has the invalid limit '{text}'. Write it like 60/minute.") from None
