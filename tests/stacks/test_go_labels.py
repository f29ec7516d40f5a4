"""A goroutine's pprof labels are labels of its CPU samples, within their service's share."""
import os
import shutil
from pathlib import Path

import pytest

from harness import BUILD, SAMPLED, WORKLOADS, needs_root, run, second_try

pytestmark = needs_root
COMPILERS = sorted({Path(path).resolve() for path in ("/usr/bin/go", shutil.which("go"))})


@pytest.fixture(scope="module", params=COMPILERS, ids=lambda go: go.parents[1].name)
def labelled(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("go") / "labelled"
    environment = {name: value for name, value in os.environ.items() if name != "GOROOT"}
    run(request.param, "build", "-ldflags=-s", "-o", path, WORKLOADS / "labelled.go",
        env={**environment, "GOCACHE": str(BUILD.resolve() / "go-cache")})
    return path


@second_try(SAMPLED)
def test_each_sample_of_a_stripped_program_has_its_goroutine_s_labels(store, labelled):
    profile = store.record(labelled, "known", 1.5)
    post = store.query(store.select(go_route="/checkout", go_http_method="POST", go_service_name="forged",
                                    service_name="labelled"))
    assert post.count("main.checkout") > 0.9 * profile.count("main.checkout") > 300, post
    assert post.count("main.search") == post.count("main.unlabelled") == 0, post
    search = store.query(store.select(go_route="/größe", go_http_method=""))
    assert search.count("main.search") > 0.9 * profile.count("main.search") > 100, search
    assert store.query(store.select(go_route="")).count("main.unlabelled") == profile.count("main.unlabelled") > 100


@pytest.mark.parametrize("labelled", COMPILERS[:1], indirect=True)
@second_try(SAMPLED)
def test_a_label_for_each_request_stays_within_its_share(start_daemon, shell, labelled):
    daemon = start_daemon("--pid", shell.pid, "--sources", "cpu", "--window", "1s")
    shell.run(f"{labelled} unique 2.5")
    profile = daemon.query("cpu", "--by", "go_request")
    assert 100 < len(profile.groups()) <= 501 and profile.count("main.spin") > 1000
    assert any("go_request" in note for note in profile.data["notes"]), profile.data["notes"]
