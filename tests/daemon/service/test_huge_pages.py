import os
import random

import pytest

from roost_protocol.spool import memory_file
from roostd.host.huge_pages import HUGE_PAGE_BYTES, reserve_huge_pages


@pytest.mark.parametrize("before", [0, 1, HUGE_PAGE_BYTES - 1, HUGE_PAGE_BYTES])
@pytest.mark.parametrize("count", [HUGE_PAGE_BYTES, 2 * HUGE_PAGE_BYTES + 1])
def test_reserving_changes_nothing_that_was_written(before, count):
    data = random.Random(1).randbytes(before + count).replace(b"\0", b"x")
    with open(memory_file("outbox"), "rb", buffering=0) as file:
        os.pwrite(file.fileno(), data[:before], 0)
        reserve_huge_pages(file.fileno(), before, count)
        os.pwrite(file.fileno(), data[before:], before)
        assert file.tell() == 0  # The position says how much the agent has been sent.
        assert file.read().rstrip(b"\0") == data
