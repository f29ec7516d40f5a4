"""explain and export, on written histories whose incidents are known."""
import json
import os
import shlex
import shutil
import sqlite3
from contextlib import closing

import pytest

from harness import SANITIZED, Store, run
from planted import CALM_SECONDS, END, INCIDENTS, T, around, labels_of, write_planted
from segments import BRIEF, STARTED, Segment, process

DAY = 86400
ALL = "--since", T, "--until", END
BY_NAME = {incident.name: incident for incident in INCIDENTS}
IN_UTC = {"env": {**os.environ, "TZ": "UTC"}}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    path = tmp_path_factory.mktemp("planted")
    write_planted(path / "history-2026-12-25-1.db")
    return Store(path, SANITIZED)


@pytest.fixture(scope="module")
def exported(written, tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "incident.db"
    written.ctl("export", *ALL, "-o", path)
    return Store(path, SANITIZED)


def findings(store, *arguments):
    return store.table("explain", *arguments)["findings"]


def follow(finding):
    return run(SANITIZED / "profctl", *shlex.split(finding["next"])[1:]).stdout


def verdict(finding):
    return finding["service_name"], finding["kind"], finding["function"]


@pytest.mark.parametrize("incident", INCIDENTS, ids=BY_NAME)
def test_the_only_finding_names_the_incident_and_its_command_shows_more(written, incident):
    [finding] = findings(written, *around(incident))
    assert verdict(finding) == (incident.service, incident.kind, incident.function)
    assert incident.start <= finding["start_ns"] / 1e9 < incident.start + 10
    more = follow(finding)
    assert {"crash": "SIGSEGV", "forks": "true", "timers": "feed", "gpu": "trainer"}.get(
        incident.name, incident.function) in more


def test_the_text_tells_the_cause_the_function_the_effect_and_the_next_command(written):
    lines = written.ctl("explain", *around(BY_NAME["neighbour"]), **IN_UTC).stdout.splitlines()
    assert lines[2:] == [
        "03:27:04  backup started (tar, from cron) and took 1.6 CPUs for 30 s, usually none  ▁▁▁▁▁▁███▁▁▁▁▁▁▁",
        "          100% in deflate",
        "          so orders waited 13 s for a CPU, usually none",
        f"          profctl --db {written.path} query '{{service_name=\"backup\"}}' --since 2026-12-25T03:27 "
        "--until 2026-12-25T03:27:30"]


def test_a_time_stands_for_the_minutes_around_it(written):
    found = findings(written, BY_NAME["fsync"].start, "--limit", 20)
    assert {finding["service_name"] for finding in found} == {"shop", "cart", "ledger", "checkout", "backup"}


def test_a_whole_history_has_each_incident_once_with_the_gravest_first(exported):
    found = findings(exported, "--limit", 100)
    assert sorted(map(verdict, found)) == sorted((each.service, each.kind, each.function) for each in INCIDENTS)
    assert [finding["loss_ns"] for finding in found] == sorted((finding["loss_ns"] for finding in found), reverse=True)
    answer = exported.table("explain")
    assert len(answer["findings"]) == 5 and "7 smaller findings are left out" in answer["notes"][0]


def test_a_calm_range_with_a_job_every_minute_has_no_finding_and_says_what_it_cannot_see(written):
    for start in range(T + 10, T + CALM_SECONDS - 30, 20):
        assert findings(written, "--since", start, "--until", start + 20) == []
    result = written.ctl("explain", "--since", T, "--until", T + CALM_SECONDS - 10)
    assert result.stdout.startswith("Nothing was unusual") and "it does not see" in result.stdout + result.stderr


def test_a_selector_keeps_what_concerns_its_services(written):
    for selecting in ['{service_name="orders"}'], ["--unit", "orders"], ["--service", "orders"]:
        assert [finding["service_name"] for finding in findings(written, *selecting, *ALL)] == ["backup"]
    answer = written.table("explain", '{service_name="nobody"}', *ALL)
    assert (answer["judged"], answer["findings"]) == (False, []) and "no service matches" in answer["notes"][0]


def test_what_happens_at_that_time_every_day_is_routine(scratch):
    backup, lock = BY_NAME["neighbour"], BY_NAME["lock"]._replace(start=BY_NAME["neighbour"].start + 60)
    for day in range(4):
        write_planted(scratch / f"history-2026-12-{25 - day}-1.db", [backup] + [lock] * (day == 0), backup.start - 200,
                      backup.start + 200, -day * DAY)
    answer = Store(scratch, SANITIZED).table("explain", backup.start)
    assert [finding["kind"] for finding in answer["findings"]] == ["lock"]
    assert any("as on 3 of 3 earlier days: backup took 1.6 CPUs" in note for note in answer["notes"])


def test_a_routine_job_that_crashes_is_a_finding(scratch):
    backup = BY_NAME["neighbour"]
    for day in range(2):
        crash = BY_NAME["crash"]._replace(name="one crash", service="backup", start=backup.start)
        write_planted(scratch / f"history-2026-12-{25 - day}-1.db", [backup._replace(name="large backup")] +
                      [crash] * (day == 0), backup.start - 200, backup.start + 200, -day * DAY)
    [finding] = findings(Store(scratch, SANITIZED), backup.start)
    assert finding["kind"] == "cpu" and "it also crashed" in finding["details"]


def test_an_export_that_is_put_back_counts_once(written, exported, scratch):
    shutil.copy(written.path / "history-2026-12-25-1.db", scratch)
    with closing(sqlite3.connect(shutil.copy(exported.path, scratch), isolation_level=None)) as database:
        assert database.execute("UPDATE origin SET host = 'named'").rowcount == 1
    assert Store(scratch, SANITIZED).query(*ALL).total == written.query(*ALL).total


def test_a_deploy_names_a_slower_function_that_a_periodic_job_hides_in_the_sum(scratch):
    with Segment(scratch / "history-2026-12-25-1.db") as segment:
        for at in range(0, 400, 10):
            stacks = {("main", "price_cart"): 100 if at >= 300 else 5, ("main", "report"): 1 if at % 30 else 900}
            window = segment.window(T + at, T + at + 10, (labels_of("shop"), stacks))
            deploy = "process", labels_of("shop", event="deploy"), process(STARTED, 7, 1)
            segment.tracks(window, "cpu,processes", *[deploy] * (at == 300))
    [finding] = findings(Store(scratch, SANITIZED), "--since", T + 290, "--until", T + 400)
    assert verdict(finding) == ("shop", "deploy", "price_cart")
    assert finding["details"] == ["and then price_cart took 0.10 CPUs, usually 0.005"]


def test_restarts_that_never_stop_are_usual_and_crashes_are_not(scratch):
    with Segment(scratch / "history-2026-12-25-1.db") as segment:
        for at in range(0, 200, 10):
            segment.tracks(segment.window(T + at, T + at + 10), "processes",
                           *(("process", labels_of(name, event="restart", exit=end), process(BRIEF, 7, 1, 1))
                             for name, end in (("timer", "0"), ("broken", "SIGSEGV"))))
    found = findings(Store(scratch, SANITIZED), "--since", T + 100, "--until", T + 120)
    assert [(finding["service_name"], finding["kind"]) for finding in found] == [("broken", "exit")]


def test_too_little_history_and_sources_that_were_off_are_told(known):
    answer = known.table("explain", "--since", T, "--until", T + 60)
    assert answer["findings"] == [] and any("the source offcpu was off" in note for note in answer["notes"])
    empty = known.table("explain", T - DAY)
    assert not empty["judged"] and any("nothing in this range" in note for note in empty["notes"])


@pytest.mark.parametrize("arguments, message", [
    (["orders"], "is not a time"), (['{recording="odd"}'], "explain reads the history"),
    (["25:61"], "25:61"), (["--limit", 101], "at most 100"), (["03:12", "--since", "1h"], "--since")])
def test_bad_arguments_are_refused(written, arguments, message):
    result = written.ctl("explain", *arguments, status=None)
    assert result.returncode and message in result.stderr


@pytest.mark.parametrize("question", [
    ["query", "--format", "folded", "--lines", "--by", "service_name,comm"], ["query", "offcpu", "--format", "csv"],
    ["query", "resident_at_exit", "--format", "folded"], ["report", "waits"], ["report", "memory"], ["ps"],
    ["counters", "--points"], ["explain", "--limit", 100, "--format", "csv"]],
    ids=lambda words: " ".join(map(str, words[:2])))
def test_an_export_answers_as_its_store_does(written, exported, question):
    original, copy = (store.ctl(*question, *ALL).stdout.replace(str(store.path), "") for store in (written, exported))
    assert len(original.splitlines()) > 0 and sorted(copy.splitlines()) == sorted(original.splitlines())


def test_an_export_is_one_sound_file_with_just_what_was_selected(written, scratch):
    written.ctl("export", '{service_name="cart"}', *around(BY_NAME["lock"]), "-o", scratch / "cart.db")
    assert [path.name for path in scratch.iterdir()] == ["cart.db"]
    store = Store(scratch / "cart.db", SANITIZED)
    assert "1 of 1 segment verified" in store.ctl("doctor", status=None).stdout
    assert store.query("offcpu").seconds == 24 and store.query().data["collected_ns"] == 50 * 10**9
    with closing(sqlite3.connect(store.path)) as database:
        texts = {text for text, in database.execute("SELECT text FROM string")}
    assert "cart" in texts and not {"ledger", "orders"} & texts


@pytest.mark.parametrize("arguments, message", [
    (["cpu", *ALL], "an export has all types"), (["--since", T - 100, "--until", T - 50], "nothing to export")])
def test_a_refused_export_leaves_an_earlier_file(written, scratch, arguments, message):
    (scratch / "kept.db").write_text("earlier")
    result = written.ctl("export", *arguments, "-o", scratch / "kept.db", status=None)
    assert result.returncode and message in result.stderr and (scratch / "kept.db").read_text() == "earlier"


def test_names_that_are_not_plain_stay_text(scratch):
    name = "it's \"x\"\\\x1b[2J"
    write_planted(scratch / "history-2026-12-25-1.db", [BY_NAME["neighbour"]._replace(service=name, start=T + 200)],
                  end=T + 300)
    store = Store(scratch, SANITIZED)
    assert "\x1b" not in store.ctl("explain", T + 200).stdout
    [finding] = json.loads(store.ctl("explain", T + 200, "--json").stdout)["findings"]
    assert "deflate" in follow(finding)
