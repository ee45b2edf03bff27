"""Limits the bytes of uploads and responses that one process holds."""

from collections import Counter
from typing import NamedTuple

from rigatino.errors import OverloadedError


class _Pool(NamedTuple):
    max_request_bytes: float
    capacity: int
    group_capacity: int


class ByteBudget:
    """Has a pool for each request size, so that large transfers never exclude small ones. Not thread-safe."""

    def __init__(self, max_bytes: int) -> None:
        self._pools = (
            _Pool(1_000_000, 256_000_000, 128_000_000),
            _Pool(16_000_000, 512_000_000, 256_000_000),
            _Pool(float("inf"), max_bytes, max_bytes),
        )
        self._pool_bytes: Counter[_Pool] = Counter()
        self._group_bytes: Counter[tuple[_Pool, str]] = Counter()

    def select_pool(self, byte_count: int) -> _Pool:
        return next(pool for pool in self._pools if byte_count <= pool.max_request_bytes)

    def check_capacity(self, pool: _Pool, group: str, byte_count: int) -> None:
        free_bytes = min(pool.capacity - self._pool_bytes[pool], pool.group_capacity - self._group_bytes[pool, group])
        if byte_count > free_bytes:
            raise OverloadedError("Too many bytes are in transit. Retry after the seconds in Retry-After.")

    def add_bytes(self, pool: _Pool, group: str, byte_count: int) -> None:
        self._pool_bytes[pool] += byte_count
        self._group_bytes[pool, group] += byte_count
        if not self._group_bytes[pool, group]:
            del self._group_bytes[pool, group]


class Reservation:
    """The bytes of one request. Only received bytes count, so an idle connection reserves almost nothing."""

    def __init__(self, budget: ByteBudget, group: str) -> None:
        self._budget, self._group = budget, group
        self._pool, self._byte_count, self._expected_bytes = budget.select_pool(0), 0, 0

    def expect_bytes(self, byte_count: int) -> None:
        """Raises OverloadedError if a body of `byte_count` would not fit now."""
        self._expected_bytes = byte_count
        self._budget.check_capacity(self._budget.select_pool(byte_count), self._group, byte_count)

    def resize(self, byte_count: int, *, force: bool = False) -> None:
        """Raises OverloadedError if `byte_count` does not fit. A response uses `force`, because its work is done."""
        self.release()
        pool = self._budget.select_pool(byte_count if force else max(byte_count, self._expected_bytes))
        if not force:
            self._budget.check_capacity(pool, self._group, byte_count)
        self._budget.add_bytes(pool, self._group, byte_count)
        self._pool, self._byte_count = pool, byte_count

    def release(self) -> None:
        self._budget.add_bytes(self._pool, self._group, -self._byte_count)
        self._byte_count = 0
