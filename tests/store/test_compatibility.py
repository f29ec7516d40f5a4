"""Stores and requests of earlier versions, kept by make_fixture.py, get the answers that those versions gave."""
import csv
import json
import lzma

import pytest

from harness import ROOT, SANITIZED, Store, needs_root, wait_until
from mishaps import sound_rows
from peer import Peer
from transcript import describe_fields, exchange, private_peer

FIXTURES = ROOT / "tests/fixtures"

# The test for bursts, which CHANGELOG.md announces, narrows the errors of two rows that are new in a diff of format 2.
CORRECTIONS = {"40503944.33": "35969534.28", "20264114.85": "17995550.45"}


@pytest.fixture(scope="module")
def pb(messages):
    return messages("profd")


@pytest.fixture(params=sorted(path.name for path in FIXTURES.glob("format-*")))
def kept(request):
    return FIXTURES / request.param


@pytest.fixture
def old_store(kept, scratch):
    for packed in kept.rglob("*.xz"):
        path = scratch / packed.relative_to(kept).with_suffix("")
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_bytes(lzma.decompress(packed.read_bytes()))
    return scratch / "store"


def as_far_as(old, new):
    """The new answer without the keys that have been added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: as_far_as(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_far_as, old, new))
    return new


def check_transcript(kept, peer):
    transcript = (kept / "transcript.jsonl").read_text()
    for released, corrected in CORRECTIONS.items():
        transcript = transcript.replace(f",{released},", f",{corrected},")
    for said in map(json.loads, transcript.splitlines()):
        old, new = said["answer"], exchange(peer, bytes.fromhex(said["bytes"]), said["file"])
        if '"format": "csv"' in json.dumps(said["request"]):
            old["lines"], new["lines"] = (list(csv.DictReader(answer["lines"])) for answer in (old, new))
        assert as_far_as(old, new) == old, said["request"]


def test_the_current_format_has_a_fixture():
    version = (ROOT / "schema/segment.h").read_text().split("#define SEGMENT_VERSION ")[1].split()[0]
    assert [number for number in range(2, int(version) + 1) if not (FIXTURES / f"format-{number}").exists()] == []


def test_no_field_has_gone_or_changed(kept, pb):
    assert set((kept / "fields.txt").read_text().splitlines()) - set(describe_fields(pb)) == set()


def test_an_old_store_is_read_as_it_is(kept, old_store, pb):
    before = {path: path.read_bytes() for path in old_store.glob("*.db")}
    verdict = Store(old_store).ctl("doctor", status=None).stdout
    assert f"{len(before)} of {len(before)} segments verified" in verdict
    with private_peer(SANITIZED, old_store, pb) as peer:
        check_transcript(kept, peer)
    changed = [path.name for path, content in before.items() if not path.exists() or path.read_bytes() != content]
    assert changed == ["recording-spin.db"], "only that one is deleted by the transcript"


@needs_root
def test_a_service_goes_on_with_an_old_store(kept, old_store, pb, start_daemon, shell, named):
    history = [row[:4] for row in sound_rows(old_store) if not row.recording]
    daemon = start_daemon("--pid", shell.pid, "--retention", "off", build=SANITIZED)
    shell.run(f"{named('newer')} 0.05")
    wait_until(lambda: daemon.query().count("newer"))
    with Peer(daemon.socket, pb) as peer:
        check_transcript(kept, peer)
    daemon.stop()
    assert set(history) < {row[:4] for row in sound_rows(old_store)} and not list(old_store.glob("*-wal"))
