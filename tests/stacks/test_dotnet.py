"""Unmodified .NET gives the methods and the callers that the workload is known to have."""
import shutil
import subprocess

import pytest

from harness import SAMPLED, SANITIZED, WORKLOADS, Store, needs_root, second_try
from language_workloads import compile_csharp, program_of, wrong_callers

pytestmark = needs_root
MAIN, MIXED, SPIN = (f"Shop.Routes.{name}" for name in ("Main", "Mixed", "Spin"))
SPUN = "Shop.Routes.Light", "Shop.Routes.Heavy", "Shop.Routes+Basket`1.Total", "DynamicClass.Made"
CALLERS = {MIXED: {MAIN}, SPIN: {*SPUN, "Shop.Routes.Emitted"}, **dict.fromkeys([*SPUN, "Shop.Routes.Sort"], {MIXED})}
only_one = pytest.mark.parametrize("routes", ["dotnet10"], indirect=True)


@pytest.fixture(scope="module", params=["dotnet8", "dotnet10"])
def routes(request, tmp_path_factory):
    dotnet = program_of(request.param) or pytest.skip("it is not installed; make runtimes fetches it")
    return compile_csharp(dotnet, WORKLOADS / "Routes.cs", tmp_path_factory.mktemp("dotnet"))


@second_try(SAMPLED)
def test_jitted_generic_and_dynamic_methods_in_a_container(store, routes):
    profile = store.record("unshare", "--pid", "--fork", "--mount", "--mount-proc", *routes, "mixed", 2)
    assert profile.data["whole"] > 0.95 and wrong_callers(profile.stacks, CALLERS) == {}, profile
    counts = [profile.whole(MAIN, MIXED, name) for name in SPUN]
    assert min(counts) > 80 and counts[1] / counts[0] == pytest.approx(3, rel=0.4), profile
    own = store.query(store.selector, "--frames", "app")
    assert sum(count for frames, count in own.stacks if frames[-1] == "Shop.Routes.Sort") >= \
        profile.count("Shop.Routes.Sort")


@second_try(SAMPLED)
def test_methods_that_were_compiled_ahead_of_time(store, routes):
    """Without tiers, the runtime keeps using its libraries' own code. The sort's is an instance of a generic method."""
    profile = store.record("env", "DOTNET_TieredCompilation=0", *routes, "mixed", 1.5)
    frames = {frame for stack, _ in profile.stacks if "Shop.Routes.Sort" in stack for frame in stack}
    assert {"System.Text.RegularExpressions.RegexInterpreter.TryMatchAtCurrentPosition",
            "System.Collections.Generic.ArraySortHelper`1.IntroSort"} <= frames, profile
    assert profile.whole("[dotnet]") < 0.01 * profile.samples and profile.data["whole"] > 0.95, profile


@only_one
@second_try(SAMPLED)
def test_waits_wakeups_and_memory_under_the_sanitizers(scratch, routes):
    store = Store(scratch / "store", SANITIZED)
    with subprocess.Popen([*routes, "hoard", "60"], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            store.add("record", "--sources", "offcpu,wakeups,memory", "--pid", process.pid, "--duration", "2s")
        finally:
            process.kill()
    nap = "Shop.Routes.Hoard", "Shop.Routes.Nap"
    for kind, path, least in ("offcpu", nap, 1e9), ("wakeups", nap, 40), ("resident", nap[:1], 2e7):
        profile = store.query(store.select(kind))
        assert profile.value(MAIN, *path) > least, (kind, profile)


@only_one
@second_try(SAMPLED)
def test_an_unknown_version_gives_one_line_and_no_garbage(store, routes, scratch):
    dotnet, assembly = routes
    for part in "host", "shared/Microsoft.NETCore.App":
        shutil.copytree(dotnet.parent / part, scratch / part)
    library = next(scratch.glob("shared/*/*/libcoreclr.so"))
    library.write_bytes(library.read_bytes().replace(b"@(#)Version 10.", b"@(#)Version 99."))
    profile = store.record("env", f"LD_LIBRARY_PATH={dotnet.parents[1]}", shutil.copy(dotnet, scratch),
                           assembly, "mixed", 1)
    assert store.result.stderr.count("is .NET 99.") == 1
    assert profile.count("[truncated]", "[clr]") == profile.count("[clr]") > 700, profile
    assert any("DOTNET_PerfMapEnabled=3" in note for note in profile.data["notes"])
