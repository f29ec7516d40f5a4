"""The labels that a cgroup's path gives, in the forms that container runtimes make."""
import shutil

from harness import needs_root

pytestmark = needs_root

POD = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0"
ESCAPED = POD.replace("-", "_")
STATIC_POD = POD.replace("-", "")
ID = "0123456789abcdef" * 4

# The path, and its service, container and pod. A service of None is the program's name.
FORMS = [
    (f"system.slice/containerd.service/kubepods-burstable-pod{ESCAPED}.slice:cri-containerd:{ID}", None, ID, POD),
    (f"system.slice/containerd.service/kubepods-pod{STATIC_POD}.slice:cri-containerd:{ID}", None, ID, STATIC_POD),
    (f"system.slice/k3s.service/kubepods-besteffort-pod{ESCAPED}.slice:cri-containerd:{ID}/init", None, ID, POD),
    (f"system.slice/crio.service/kubepods-burstable-pod{ESCAPED}.slice:crio:{ID}", None, ID, POD),
    (f"system.slice/docker.service/system.slice:docker:{ID}", None, ID, ""),
    ("system.slice/docker.service/system.slice:docker:v3k9x2m1q8", None, "v3k9x2m1q8", ""),
    (f"system.slice/k3s.service/kubepods/burstable/pod{POD}/kata_{ID}", None, "", POD),
    (f"edge-pods.slice/edge-pods-kubepods-pod{ESCAPED}.slice/cri-containerd-{ID}.scope", None, ID, POD),
    (f"kubepods/besteffort/pod{POD}/{ID}", None, ID, POD),
    (f"system.slice/web.service/libpod-payload-{ID}", None, ID, ""),
    (f"machine.slice/libpod-conmon-{ID}.scope", None, "", ""),
    ("system.slice/containerd.service", "containerd", "", ""),
    ("app.slice/dbus-:1.2-org.example.Mail@0.service", "dbus-:1.2-org.example.Mail@0", "", ""),
]


def test_each_runtimes_cgroup_gives_the_container_and_the_pod(start_daemon, shell, cgroup, named, scratch):
    daemon = start_daemon("--cgroup", f"/{cgroup.name}", "--sources", "cpu")
    expected = set()
    for number, (path, service, container, pod) in enumerate(FORMS):
        name = f"form{number}"
        program = shutil.copy(named("labelled"), scratch / name)
        (cgroup / name / path).mkdir(parents=True)
        shell.run(f"(echo $BASHPID >'{cgroup / name / path}/cgroup.procs'; exec {program} 0.05)")
        expected.add((name, service or name, container, pod))
    assert set(daemon.query('{comm=~"form.*"}', "--by", "comm,service_name,container,pod_uid").groups()) == expected
