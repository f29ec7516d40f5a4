"""What a worker's deadline counts, when a file is tried again, and what is blamed if it cannot be read."""
import shutil

import pytest

from harness import BUILD, ROOT, needs_root, run, selector, wait_until

pytestmark = needs_root
TABLE_LIMIT_S = 30


@pytest.fixture(scope="module")
def haste(tmp_path_factory):
    library = tmp_path_factory.mktemp("haste") / "haste.so"
    run("gcc", "-D_GNU_SOURCE", "-shared", "-fPIC", ROOT / "tests/fakes/haste.c", "-o", library)
    return library


@pytest.fixture
def start(start_daemon, shell, scratch, haste):
    """Starts a daemon whose workers of one kind first run some shell code, if their input is called `subject`."""
    def launch(code, kind="table", subject="subject", variable="NONE"):
        directory = scratch / "programs"
        directory.mkdir()
        for name in ("profd", "profctl"):
            shutil.copy(BUILD / name, directory)
        worker = directory / "profd-worker"
        worker.write_text(f'#!/bin/bash\nif [[ $1 = {kind} && $(readlink /proc/$$/fd/0) = */{subject} ]]; then\n'
                          f'{code}\nfi\nexec {BUILD}/profd-worker "$@"\n')
        worker.chmod(0o755)
        (scratch / "haste").touch()
        prefix = ["env", f"LD_PRELOAD={haste}", f"{variable}={TABLE_LIMIT_S} {scratch}/haste"]
        return start_daemon("--pid", shell.pid, "--sources", "cpu", build=directory, prefix=prefix)
    return launch


def problem_with_subject(daemon):
    return wait_until(lambda: next((text for text in daemon.status()["problems"] if "/subject" in text), None))


def test_a_worker_that_gets_little_cpu_time_may_take_longer_than_its_limit(start, shell, named):
    """The limit is shortened to half a second, and the worker crawls for two."""
    daemon = start("for i in {1..40}; do sleep 0.05; done", variable="HASTE")
    shell.run(f"{named('subject')} 0.2")
    assert wait_until(lambda: daemon.query(selector(comm="subject")).whole("main", "outer", "subject"))
    assert daemon.status()["problems"] == []


def test_a_worker_is_stopped_when_its_cpu_time_is_used_up(start, shell, named):
    daemon = start("while :; do :; done", variable="CPU_HASTE")
    shell.run(f"{named('subject')} 0.1")
    problem = problem_with_subject(daemon)
    assert f"limit of {TABLE_LIMIT_S} s of CPU time" in problem and "reinstall" not in problem


def test_a_sound_file_that_needs_too_much_memory_is_not_called_damaged(start, shell, compile_workload):
    daemon = start("ulimit -d 4096")
    shell.run(f"{compile_workload('named.c', ROOT / 'tests/workloads/many_rules.S', name='subject')} 0.1")
    problem = problem_with_subject(daemon)
    assert "too large" in problem and "reinstall" not in problem and "damaged" not in problem


def test_a_file_is_read_again_after_its_worker_was_killed(start, shell, scratch, named):
    daemon = start(f"[ -e {scratch}/spare ] || kill -KILL $$")
    shell.run(f"{named('subject')} 0.1")
    assert "reinstall" not in problem_with_subject(daemon)
    (scratch / "spare").touch()

    def has_whole_stacks():
        shell.run(f"{named('subject')} 0.1")
        return daemon.query(selector(comm="subject")).whole("main", "outer", "subject")
    wait_until(has_whole_stacks)
    assert daemon.status()["problems"] == []


def test_the_kernels_names_are_read_again_after_their_worker_was_killed(start, shell, scratch):
    daemon = start(f"[ -e {scratch}/spare ] || kill -KILL $$", kind="kernel", subject="kallsyms")
    wait_until(lambda: "kernel frames have no names" in daemon.log())
    (scratch / "spare").touch()
    wait_until(lambda: not daemon.status()["problems"])
    shell.run("dd if=/dev/zero of=/dev/null bs=1M count=3000 status=none")
    assert daemon.query().count("vfs_read_[k]")
