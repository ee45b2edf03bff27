from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigatino import OverloadedError
from rigatino.service.admission import ByteBudget, Reservation

MAX_BYTES = 100_000_000


def reserve_bytes(budget, byte_count, group="alice"):
    reservation = Reservation(budget, group)
    reservation.resize(byte_count)
    return reservation


def test_large_uploads_share_one_budget_and_never_exclude_small_ones():
    budget = ByteBudget(MAX_BYTES)
    first = reserve_bytes(budget, 90_000_000)
    reserve_bytes(budget, 15_000_000)
    with pytest.raises(OverloadedError):
        reserve_bytes(budget, 20_000_000, "bob")
    first.release()
    reserve_bytes(budget, MAX_BYTES)


def test_an_announced_size_reserves_nothing():
    budget = ByteBudget(MAX_BYTES)
    Reservation(budget, "alice").expect_bytes(MAX_BYTES)
    reserve_bytes(budget, MAX_BYTES, "bob")
    with pytest.raises(OverloadedError):
        Reservation(budget, "alice").expect_bytes(20_000_000)


def test_one_group_cannot_fill_the_pool_of_small_uploads():
    budget = ByteBudget(MAX_BYTES)
    with pytest.raises(OverloadedError):
        for _ in range(1000):
            reserve_bytes(budget, 1_000_000)
    reserve_bytes(budget, 1_000_000, "bob")


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, MAX_BYTES), st.booleans())))
def test_releasing_every_reservation_restores_the_capacity(operations):
    budget = ByteBudget(MAX_BYTES)
    reservations = [Reservation(budget, "alice") for _ in range(4)]
    for index, byte_count, force in operations:
        with suppress(OverloadedError):
            reservations[index].resize(byte_count, force=force)
    for reservation in reservations:
        reservation.release()
    reserve_bytes(budget, MAX_BYTES)
    with pytest.raises(OverloadedError):
        reserve_bytes(budget, 17_000_000)
