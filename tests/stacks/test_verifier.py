"""If the kernel's verifier refuses an optional part of the BPF programs, profd goes on without that part alone."""
import pytest

from harness import ROOT, WORKLOADS, needs_root, run, selector, wait_until

pytestmark = needs_root
COMPLAINTS = {"walker": "refuses the in-kernel walker", "readers": "refuses to read Python's frames"}


@pytest.fixture(scope="module")
def strict_verifier(tmp_path_factory):
    path = tmp_path_factory.mktemp("verifier") / "strict_verifier.so"
    run("gcc", "-O1", "-D_GNU_SOURCE", "-shared", "-fPIC", "-I", ROOT, ROOT / "tests/fakes/strict_verifier.c",
        "-lbpf", "-o", path)
    return path


@pytest.mark.parametrize("refused", ["walker", "readers", "walker,readers"])
def test_only_what_is_refused_is_left_out(start_daemon, shell, strict_verifier, refused):
    daemon = start_daemon("--pid", shell.pid, "--sources", "cpu",
                          prefix=["env", f"LD_PRELOAD={strict_verifier}", f"REFUSED={refused}"])
    problems = "\n".join(daemon.status()["problems"])
    assert {part for part, text in COMPLAINTS.items() if text in problems} == set(refused.split(","))

    def has_frame(name):
        shell.run(f"/usr/bin/python3 {WORKLOADS / 'routes.py'} pure 0.5")
        return daemon.query(selector(comm="python3")).count(name)

    if "readers" in refused:
        wait_until(lambda: has_frame("_PyEval_EvalFrameDefault"), 60)
        assert not has_frame("routes.main")
    else:
        wait_until(lambda: has_frame("routes.main"), 60)
