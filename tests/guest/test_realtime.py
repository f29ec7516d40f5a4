"""Debian's PREEMPT_RT kernel, with an isolated CPU."""
import re

import pytest

from harness import EMULATED, needs_root, second_try

pytestmark = needs_root


@second_try(EMULATED)
def test_the_default_sources_work_and_the_kernel_has_no_complaint(realtime):
    assert realtime.text("realtime.txt") == "1\n"
    realtime.check_workload("usual")
    assert realtime.profile("ticker").value("tick", "sleep_until") == pytest.approx(100, abs=5)
    assert realtime.json("status")["problems"] == []
    assert not re.search("BUG:|while atomic|invalid context", realtime.text("dmesg.txt"))


def test_an_isolated_cpu_has_no_sampling_timer_and_the_answer_says_so(realtime):
    assert (int(realtime.text("cpu0.timers")), int(realtime.text("cpu1.timers"))) == (1, 0)
    assert any("some CPUs were not sampled" in note for note in realtime.profile("usual").data["notes"])
    assert realtime.profile("isolated").samples == 0


@second_try(EMULATED)
def test_a_recording_can_choose_that_cpu_and_follows_only_its_commands_children(realtime):
    realtime.check_workload("chosen")
    assert ("usual",) not in realtime.profile("recorded").groups()
