"""Processes, their files and their containers come and go, and each sample still goes to the code that ran."""
import os
import shutil
import time

import pytest

from harness import SAMPLED, needs_root, run, second_try, wait_until

pytestmark = needs_root


def about(seconds):
    return pytest.approx(seconds, rel=0.15)


def seconds_in(profile, *path):
    return profile.whole(*path) / profile.samples * profile.seconds


def functions_by_group(profile, *wanted):
    return {(*row["labels"].values(), row["function"]) for row in profile.data["functions"]
            if row["function"] in wanted}


def test_exec_between_programs_at_the_same_addresses(store, named):
    profile = store.record(named("first", "-no-pie"), 0.3, named("second", "-no-pie"), 0.6, by="comm")
    assert functions_by_group(profile, "first", "second") == {("first", "first"), ("second", "second")}
    assert seconds_in(profile, "main", "outer", "first") == about(0.3)
    assert seconds_in(profile, "main", "outer", "second") == about(0.6)


@second_try(SAMPLED)
def test_kernel_work_during_exec_and_exit_is_marked(store):
    profile = store.record("bash", "-c", "for i in $(seq 400); do /bin/true; done")
    for mark in ("[exec]", "[exit]"):
        stacks = [frames for frames, _ in profile.stacks if mark in frames]
        assert stacks and all(frames[0] == mark and all(f.endswith("_[k]") for f in frames[1:]) for frames in stacks)
    assert profile.whole_counting_lost >= 0.99, profile


def test_fork_without_exec(store, compile_workload):
    profile = store.record(compile_workload("lifecycle.c"), "forks", 0.3, by="pid")
    assert len({pid for pid, _ in functions_by_group(profile, "in_parent", "in_child")}) == 2
    assert seconds_in(profile, "in_parent") == about(0.3)
    assert seconds_in(profile, "in_child") == about(0.3)


def test_a_reused_pid(store, compile_workload, named):
    profile = store.record(compile_workload("lifecycle.c"), "reuse-pid", 0.3, named("first", "-no-pie"),
                           named("second", "-no-pie"), by="pid,comm")
    pid, same = store.result.stdout.split()
    assert pid == same
    assert functions_by_group(profile, "first", "second") == {(pid, "first", "first"), (pid, "second", "second")}


def test_the_main_thread_exits_and_another_goes_on(store, compile_workload):
    profile = store.record(compile_workload("lifecycle.c"), "main-exits", 0.4, by="comm,thread")
    assert functions_by_group(profile, "in_thread") == {("lifecycle", "survivor", "in_thread")}
    assert seconds_in(profile, "survivor", "in_thread") == about(0.4)


def test_the_main_thread_exited_before_profd_started(start_daemon, waiting):
    process = waiting("main-exits", "0.4", "waits")
    daemon = start_daemon("--pid", process.pid)
    process.go()
    assert seconds_in(daemon.query(), "survivor", "in_thread") == about(0.4)


def test_a_thread_that_predates_profd_execs(start_daemon, waiting, named):
    process = waiting("thread-execs", "0", named("after"), "0.4")
    daemon = start_daemon("--pid", process.pid)
    process.go()
    assert seconds_in(daemon.query(), "main", "outer", "after") == about(0.4)


def test_a_library_replaces_another_at_its_address(store, compile_workload):
    libraries = [compile_workload("library.c", "-shared", "-fPIC", f"-DNAME={name}") for name in ("early", "later")]
    profile = store.record(compile_workload("lifecycle.c"), "reload", 0.2, *libraries, libraries[0])
    assert len(set(store.result.stdout.split())) == 1, "the loader did not reuse the address"
    assert seconds_in(profile, "enter", "early") == about(0.4)
    assert seconds_in(profile, "enter", "later") == about(0.2)


@pytest.mark.parametrize("change", ["deleted", "replaced"])
def test_a_binary_that_changed_before_profd_started_is_named_after_it_is_gone(
        start_daemon, waiting, compile_workload, named, scratch, change):
    program = shutil.copy(compile_workload("lifecycle.c"), scratch / "program")
    process = waiting("waits", "0.3", program=program)
    os.unlink(program)
    if change == "replaced":
        shutil.copy(named("impostor"), program)
    daemon = start_daemon("--pid", process.pid)
    process.go()
    profile = daemon.query()
    assert seconds_in(profile, "in_child") == about(0.3)
    assert seconds_in(profile, "in_parent") == about(0.3)
    assert profile.count("impostor") == 0


def test_a_binary_that_is_overwritten_in_place_between_runs(daemon, shell, named, scratch):
    shell.run(f"""for program in {named('first')} {named('second')} {named('first')}; do
                      cp $program {scratch}/same && {scratch}/same 0.2
                  done; rm {scratch}/same""")
    profile = daemon.query()
    assert seconds_in(profile, "main", "outer", "first") == about(0.4)
    assert seconds_in(profile, "main", "outer", "second") == about(0.2)


@second_try(SAMPLED)
def test_a_binary_that_profd_was_too_late_for_is_not_named_from_its_successor(daemon, shell, named, scratch):
    daemon.pause()
    shell.run(f"cp {named('first')} {scratch}/same; {scratch}/same 0.1; cp {named('second')} {scratch}/same")
    daemon.resume()
    profile = daemon.query('{comm="same"}')
    assert profile.count("second") == 0
    assert profile.count("[truncated]") > 0.8 * profile.samples
    assert daemon.status()["truncated_by_reason"]["file_unavailable"] > 0


def container(root, program, mount):
    """Runs /app, many times briefly and once for longer, in new mount and pid namespaces with a root of its own."""
    (root / "lower").mkdir(parents=True)
    shutil.copy(program, root / "lower" / "app")
    shutil.copy(shutil.which("busybox"), root / "lower" / "sh")
    mounts = {"tmpfs": "mount -t tmpfs none merged && cp lower/* merged",
              "overlay": "mount -t tmpfs none rw && mkdir rw/upper rw/work && "
                         "mount -t overlay -o lowerdir=lower,upperdir=rw/upper,workdir=rw/work none merged"}
    inside = "for i in 1 2 3 4 5 6 7 8 9 10; do /app 0.01; done; /app 0.3; /sh -c :"
    (root / "enter").write_text(f"cd {root}; mkdir rw merged; {mounts[mount]} && exec chroot merged /sh -c '{inside}'")
    return f"unshare --mount --pid --fork sh {root}/enter"


@pytest.mark.parametrize("mount", ["tmpfs", "overlay"])
def test_two_containers_with_one_path_and_one_leaf_name(start_daemon, shell, cgroup, named, scratch, mount):
    daemon = start_daemon("--cgroup", cgroup)
    for name in ("red", "blue"):
        (cgroup / name / "web").mkdir(parents=True)
        command = container(scratch / name, named(name, "-static"), mount)
        shell.run(f"(echo $BASHPID >{cgroup}/{name}/web/cgroup.procs; {command})")
    shell.run(f"{named('outside')} 0.1")

    for name, other in (("red", "blue"), ("blue", "red")):
        profile = daemon.query(f'{{cgroup="/{cgroup.name}/{name}/web",comm="app"}}')
        assert seconds_in(profile, "main", "outer", name) == about(0.4)
        assert profile.count(other) == 0
    assert daemon.query().count("outside") == 0


def test_labels_come_from_the_cgroup_and_the_user(start_daemon, shell, cgroup, named, scratch):
    pod, identity = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0", "0123456789abcdef" * 4
    scope = f"kubepods-burstable-pod{pod.replace('-', '_')}.slice/cri-containerd-{identity}.scope"
    program = shutil.copy(named("labelled"), scratch)
    daemon = start_daemon("--cgroup", f"/{cgroup.name}")
    for path in ("web.service/workers", scope):
        (cgroup / path).mkdir(parents=True)
        shell.run(f"(echo $BASHPID >{cgroup}/{path}/cgroup.procs; exec setpriv --reuid 65534 {program} 0.1)")
        (cgroup / path).rmdir()

    profile = daemon.query('{comm="labelled"}', "--by", "service_name,unit,container,pod_uid,user")
    assert set(profile.groups()) == {("web", "web.service", "", "", "nobody"),
                                     ("labelled", f"cri-containerd-{identity}.scope", identity, pod, "nobody")}


def test_only_the_scope_is_profiled(daemon, shell, named):
    shell.start(f"{named('inside')} 0.3")
    run(named("outside"), 0.3)
    shell.finish()
    assert daemon.ctl("list", "values", "comm", '{comm=~".*side"}').stdout == "inside\n"


@second_try(SAMPLED)
def test_only_a_process_that_outlives_a_window_has_a_pid_and_then_on_all_its_samples(start_daemon, shell, named):
    daemon = start_daemon("--pid", shell.pid, "--window", "500ms")
    pid = shell.run(f"{named('lasting')} 1.2 & echo $!; wait; for i in $(seq 40); do {named('brief')} 0.01; done")
    assert daemon.query('{comm="lasting"}', "--by", "pid").groups() == {(pid,): about(1.2)}
    brief = daemon.query('{comm="brief"}', "--by", "pid").groups()
    assert brief[("",)] > 0.3 and len(brief) <= 5


@second_try(SAMPLED)
def test_a_fork_and_exec_storm_leaves_nothing_behind(start_daemon, shell, compile_workload):
    daemon = start_daemon("--pid", shell.pid, "--window", "500ms", frequency=99)
    descriptors = len(os.listdir(f"/proc/{daemon.process.pid}/fd"))
    shell.run(f"{compile_workload('lifecycle.c')} storm 4 2000 /bin/true")
    time.sleep(0.6)
    status = daemon.status()
    assert status["whole"] > 0.97 and status["lost"] == status["process_record_losses"] == status["waiting"] == 0
    assert len(daemon.ctl("list", "values", "pid").stdout.split()) < 60
    assert len(os.listdir(f"/proc/{daemon.process.pid}/fd")) < descriptors + 20


@second_try(SAMPLED)
def test_lost_process_records_are_made_up_for_by_reading_proc(daemon, shell, named):
    daemon.pause()
    shell.run(f"for i in $(seq 600); do /bin/true; done; {named('unannounced')} 1 &")
    daemon.resume()
    shell.run("wait")
    profile = daemon.query('{comm="unannounced"}')
    assert daemon.status()["process_record_losses"] > 0
    assert seconds_in(profile, "main", "outer", "unannounced") > 0.7


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
@second_try(SAMPLED)
def test_a_process_whose_start_is_seen_but_whose_mapping_is_lost_is_read_again(daemon, shell, compile_workload):
    library = compile_workload("library.c", "-shared", "-fPIC", "-DNAME=later")
    full, free, *_ = os.sched_getaffinity(0)
    os.sched_setaffinity(shell.pid, {free})
    daemon.pause()
    shell.run(f"taskset -c {full} sh -c 'for i in $(seq 600); do /bin/true; done'")
    shell.run(f"""exec 5< <(/usr/bin/python3 -uc 'import ctypes, os; os.sched_setaffinity(0, [{full}])
enter = ctypes.CDLL("{library}").enter; print(); enter(None, ctypes.c_double(1))'); read <&5""")
    daemon.resume()
    shell.run("read <&5 || true")
    assert daemon.query().count("enter", "later") > 0.6 * 499


def test_a_setgid_program_and_its_children_are_still_followed(store, compile_workload, scratch):
    libraries = [compile_workload("library.c", "-shared", "-fPIC", f"-DNAME={name}") for name in ("early", "later")]
    program = shutil.copy(compile_workload("lifecycle.c"), scratch)
    os.chown(program, 0, 12345)
    os.chmod(program, 0o2755)
    profile = store.record(program, "reload", 0.3, *libraries)
    assert (seconds_in(profile, "enter", "early"), seconds_in(profile, "enter", "later")) == about((0.3, 0.3))


def test_a_cgroup_that_is_made_anew_is_profiled_again(start_daemon, shell, cgroup, named):
    (cgroup / "app").mkdir()
    daemon = start_daemon("--cgroup", cgroup / "app")
    (cgroup / "app").rmdir()
    assert "is gone" in daemon.status()["problems"][0]
    (cgroup / "app").mkdir()
    wait_until(lambda: not daemon.status()["problems"])
    shell.run(f"(echo $BASHPID >{cgroup}/app/cgroup.procs; exec {named('restarted')} 0.3)")
    assert seconds_in(daemon.query(), "main", "outer", "restarted") == about(0.3)


@second_try(SAMPLED)
def test_a_cgroup_is_sampled_on_every_cpu(start_daemon, shell, cgroup, named):
    daemon, cpus = start_daemon("--cgroup", cgroup), sorted(os.sched_getaffinity(0))[:8]
    for cpu in cpus:
        shell.run(f"(echo $BASHPID >{cgroup}/cgroup.procs; exec taskset -c {cpu} {named('pinned')} 0.2)")
    assert seconds_in(daemon.query(), "pinned") == pytest.approx(0.2 * len(cpus), abs=0.05)
