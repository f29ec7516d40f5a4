"""What devices.sh saw of the fake GPUs."""
import pytest

from gpus import ADRENO_RATES, MALI_RATES, means
from harness import EMULATED, second_try


@second_try(EMULATED)
def test_the_planted_rates_come_back_from_both_devices(devices):
    counters = devices.json("counters")
    assert means(counters, "kgsl-3d0") == pytest.approx({**ADRENO_RATES, "gpu_counter SP_BUSY_CYCLES": 11e6}, rel=0.15)
    assert means(counters, "mali0") == pytest.approx({**MALI_RATES, "gpu_counter TRIANGLES": 2_006_000}, rel=0.15)
    busy = {row["gpu"]: row["busy"] for row in devices.json("report")["rows"] if row["kind"] == "device"}
    assert (busy["Adreno 660"], busy["Mali-G76"]) == pytest.approx((0.375, 0.25), rel=0.15)


def test_a_full_group_a_closed_gate_and_a_fault_say_what_to_do(devices):
    assert "all 24 registers of the group SP are taken; choose fewer" in "\n".join(devices.json("status")["problems"])
    faults = "\n".join(devices.json("faults")["problems"])
    assert "echo 1 > /run/adreno/sys/class/kgsl/kgsl-3d0/perfcounter" in faults and "GPU reset" in faults


def test_every_register_is_given_back(devices):
    lines = [line.split() for line in devices.text("adreno.log").splitlines()]
    reserved, released = (sorted(line[2:] for line in lines if line[1] == verb) for verb in ("reserve", "release"))
    assert reserved == released and len(reserved) >= 10


@second_try(EMULATED)
def test_a_card_without_a_figure_of_its_own_is_as_busy_as_all_its_clients(devices):
    seconds = {row["counter"]: row["mean"] * row["measured_ns"] / 1e9 for row in devices.json("counters")["rows"]
               if row["labels"].get("device") == "0000:00:02.0" and row["counter"].endswith("busy")}
    assert seconds == pytest.approx(dict.fromkeys(["gpu_busy", "gpu_engine_busy", "gpu_process_busy"], 0.08), rel=0.01)
