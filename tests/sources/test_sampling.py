"""When and where the cpu source samples: out of step with periodic work, and only on the chosen CPUs."""
import math
import os
import re

import pytest

from harness import BUILD, ROOT, SAMPLED, needs_root, run, second_try

pytestmark = needs_root
needs_two_cpus = pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="it takes the CPUs 0 and 1")
SPLIT = BUILD / "workloads" / "split"
NOTE = "some CPUs were not sampled"


def assert_jobs_are_within_sampling_error(profile, printed, frequency):
    """A timer that is in step with the jobs gives each either no samples or several times its due."""
    expected = [float(seconds) * frequency for seconds in printed.split()]
    counts = [profile.value(f"job_{job}") * frequency / 1e9 for job in range(5)]
    roots = [abs(count - due) / math.sqrt(due) for count, due in zip(counts, expected)]
    assert max(roots) < 5 and min(counts) > 0, (counts, expected)


@pytest.mark.parametrize("frequency, cycle_us, job_us, seconds", [(100, 10_000, 1000, 5), (1000, 1000, 100, 3)])
def test_a_recording_sees_every_job_of_a_cycle_as_long_as_its_period(store, compile_workload, frequency, cycle_us,
                                                                     job_us, seconds):
    profile = store.record(compile_workload("periodic.c"), cycle_us, job_us, seconds, frequency=frequency)
    assert_jobs_are_within_sampling_error(profile, store.result.stdout, frequency)


def test_the_history_sees_every_job_of_a_cycle_that_divides_a_second(start_daemon, shell, compile_workload):
    daemon = start_daemon("--pid", shell.pid, "--sources", "cpu", frequency=19)
    printed = shell.run(f"{compile_workload('periodic.c')} {1e6 / 19} 8000 20")
    assert_jobs_are_within_sampling_error(daemon.query(), printed, 19)


def test_quiet_sees_every_job_of_a_cycle_as_long_as_its_period(start_daemon, shell, cgroup, compile_workload):
    (cgroup / "cgroup.procs").write_text(str(shell.pid))
    daemon = start_daemon("--cgroup", cgroup, "--sources", "cpu", "--quiet", "on", frequency=100)
    printed = shell.run(f"{compile_workload('periodic.c')} 10000 2000 6")
    assert_jobs_are_within_sampling_error(daemon.query(), printed, 100)


@pytest.fixture
def isolating(scratch):
    """Makes a sysfs in which a file says that CPU 1 is isolated."""
    def make(name):
        path = scratch / "sys" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("1\n")
        return scratch / "sys"
    return make


def samples_by_cpu(daemon, shell, named):
    for cpu in 0, 1:
        shell.run(f"taskset -c {cpu} {named(f'on_cpu_{cpu}')} 0.2")
    return [daemon.query(f'{{comm="on_cpu_{cpu}"}}').samples for cpu in (0, 1)]


@needs_two_cpus
@pytest.mark.parametrize("file", ["devices/system/cpu/isolated", "devices/system/cpu/nohz_full",
                                  "fs/cgroup/cpuset.cpus.isolated"])
def test_an_isolated_cpu_is_spared_and_answers_say_so(start_daemon, shell, named, isolating, file):
    daemon = start_daemon("--pid", shell.pid, "--sources", "cpu", "--sysfs", isolating(file))
    on_0, on_1 = samples_by_cpu(daemon, shell, named)
    assert on_0 > 50 and on_1 == 0
    assert NOTE in daemon.ctl("query").stderr
    assert "does not sample CPU 1, which is isolated" in daemon.ctl("status").stdout


@needs_two_cpus
def test_the_setting_cpus_samples_an_isolated_cpu_too(start_daemon, shell, named, isolating):
    daemon = start_daemon("--pid", shell.pid, "--sources", "cpu", "--sysfs", isolating("devices/system/cpu/isolated"),
                          "--cpus", "all")
    assert min(samples_by_cpu(daemon, shell, named)) > 50
    assert NOTE not in daemon.ctl("query").stderr


@needs_two_cpus
@second_try(SAMPLED)
def test_a_recording_samples_only_the_listed_cpus_also_with_events(store):
    store.add("record", "--cpus", "1", "--event", "cpu-clock", "--", "sh", "-c",
              f"taskset -c 0 {SPLIT} 0.6; taskset -c 1 {SPLIT} 0.3")
    for kind in "cpu", "pmu_cpu_clock":
        profile = store.query(store.select(kind, comm="split"))
        assert profile.seconds == pytest.approx(0.3, rel=0.3)
        assert any(NOTE in note for note in profile.data["notes"])


@pytest.mark.parametrize("cpus, status, message",
                         [("3-1", 2, "no choice of CPUs"), ("8000", 1, "none of the chosen CPUs is online")])
def test_a_choice_of_cpus_that_cannot_be_sampled_is_refused(store, cpus, status, message):
    assert message in store.add("record", "--cpus", cpus, "--", "true", status=status).stderr


@pytest.mark.parametrize("sources", ["cpu,pmu", "cpu,heap"])
def test_any_source_beside_cpu_gives_the_idle_time(store, sources):
    store.add("record", "--sources", sources, "--", SPLIT, 0.6)
    rows = store.table("counters", store.select("cpu_idle"))["rows"]
    assert len(rows) == os.cpu_count() and all(0 <= row["mean"] <= 1 for row in rows)


@second_try(SAMPLED)
def test_the_demo_explains_its_incident(public_build):
    (public_build / "workloads").symlink_to(BUILD / "workloads")
    printed = run(ROOT / "tests/demo.sh", public_build).stdout
    assert re.search(r"backup started \(from cron\) and took .* CPUs.*\n.*% in deflate_block\n", printed), printed
    assert "orders waited" in printed
