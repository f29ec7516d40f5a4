"""Builds each kind of package. The RPM and the image each compile everything anew, which is too slow for CI."""
import json

import yaml

from harness import BUILD, ROOT, needs_root, run


def run_long(*command, **options):
    return run(*command, timeout=None, **options)


def test_lintian_accepts_the_debian_package():
    run_long("make", "-C", ROOT, "deb")
    (changes,) = BUILD.glob("deb/*.changes")
    assert run_long("lintian", "--allow-root", "--fail-on", "error,warning", changes).stdout == ""


def test_the_rpm_builds_from_the_archive_and_keeps_an_edited_config(tmp_path):
    run("make", "-C", ROOT, "dist", f"BUILD={tmp_path}")
    (archive,) = tmp_path.glob("*.tar.gz")
    # Debian's libraries stand in for those that the spec names.
    run_long("rpmbuild", "-tb", "--nodeps", "--define", f"_topdir {tmp_path}", archive)
    (package,) = tmp_path.glob("RPMS/*/profd-[0-9]*.rpm")
    listing = run("rpm", "-qp", "--queryformat", "[%{FILENAMES} %{FILEFLAGS:fflags}\n]", package).stdout
    assert {"/etc/profd/profd.conf cn", "/usr/libexec/profd/profd-worker ", "/usr/lib/systemd/system/profd.socket "} < \
        set(listing.splitlines())


@needs_root
def test_the_image_builds_on_a_newer_debian_and_profiles_a_program(tmp_path):
    """Its base comes from debootstrap, so no registry is needed."""
    buildah = "buildah", "--root", tmp_path / "images", "--runroot", tmp_path / "run", "--storage-driver", "vfs"
    run_long("unshare", "--mount", "debootstrap", "--variant=minbase", "trixie", tmp_path / "base")
    base = run(*buildah, "from", "scratch").stdout.strip()
    run_long(*buildah, "add", base, tmp_path / "base", "/")
    run_long(*buildah, "commit", base, "base")
    run_long(*buildah, "build", "--isolation", "chroot", "--pull-never", "--build-arg", "BASE=localhost/base", "--file",
             ROOT / "packaging/Containerfile", "--tag", "profd", ROOT)

    container = run_long(*buildah, "from", "--pull-never", "localhost/profd").stdout.strip()
    pod = list(yaml.safe_load_all((ROOT / "packaging/daemonset.yaml").read_text()))[1]["spec"]["template"]["spec"]
    capabilities = ",".join(f"CAP_{name}" for name in pod["containers"][0]["securityContext"]["capabilities"]["add"])
    inside = (*buildah, "run", "--isolation", "chroot", "--cap-add", capabilities, container, "profctl", "--db",
              "/tmp/x.db")
    run(*inside, "record", "--", "sh", "-c", "i=0; while [ $i -lt 300000 ]; do i=$((i + 1)); done")
    profile = json.loads(run(*inside, "query", "--format", "json").stdout)
    assert profile["samples"] > 20 and profile["whole"] > 0.9
