"""What memory.sh saved. The right answers are the kernel's own."""
import re

import pytest

from harness import EMULATED, needs_root, second_try

pytestmark = needs_root
MIB = 2**20


def rows_of(guest, answer, service):
    return [row for row in guest.json(answer)["rows"] if row["service_name"] == service]


def killed_bytes(guest):
    """The anonymous memory of each victim, as the kernel's log has it."""
    sizes = re.findall(r"Killed process \d+ \(leaks\).* anon-rss:(\d+)kB", guest.text("dmesg.txt"))
    return [1024 * int(size) for size in sizes]


def test_an_oom_kill_has_its_victim_and_its_limit_and_no_other_kill_is_one(leaker):
    rows = {row["service_name"]: (row["exit"], row["limit"]) for row in leaker.json("ps")["rows"]}
    assert rows["limited"] == ("oom", "200.0 MiB of limited.service")
    assert rows["unlimited"] == ("oom", "the machine's memory")
    assert rows["innocent"] == ("SIGKILL", "")
    assert leaker.json("status")["problems"] == []
    assert not re.search("BUG:|while atomic|invalid context", leaker.text("dmesg.txt"))


@pytest.mark.parametrize("index, service", enumerate(["limited", "unlimited"]))
@second_try(EMULATED)
def test_a_victim_in_huge_pages_has_its_size_and_its_function(leaker, index, service):
    assert int(leaker.text("huge.txt").split()[1]) > 50
    row, function, *_ = rows_of(leaker, "memory", service)
    size = killed_bytes(leaker)[index]
    assert (row["oom_kills"], row["peak_bytes"]) == (1, pytest.approx(size, rel=0.02))
    assert row["limit_bytes"] == (200 * MIB if service == "limited" else None)
    assert re.fullmatch(r"remember_session leaks.c:\d+", function["function"])
    assert function["grown_bytes"] == pytest.approx(size, rel=0.2)


def test_a_size_is_that_of_proc(leaker):
    size = 1024 * int(re.search(r"VmRSS:\s*(\d+)", leaker.text("steady.txt"))[1])
    assert rows_of(leaker, "memory", "steady")[0]["end_bytes"] == pytest.approx(size, rel=0.02)


def test_a_slice_that_others_fill_is_nearer_than_a_lower_limit_of_the_service(leaker):
    assert [rows_of(leaker, "memory", service)[0]["limit_bytes"] for service in ("steady", "other")] == [300 * MIB] * 2


def test_a_cpu_limit_shows_as_throttling(leaker):
    periods = int(re.search(r"nr_throttled (\d+)", leaker.text("cpu.stat"))[1])
    (row,) = rows_of(leaker, "pressure", "throttled")
    seconds = leaker.json("pressure")["collected_ns"] / 1e9
    assert row["throttled_share"] * seconds == pytest.approx(periods / 10, rel=0.1)
    assert row["io_read_bytes_per_s"] == 0
