#include <fcntl.h>
#include <sys/utsname.h>

#include "base/cgroup.h"
#include "server/doctor/checks.h"
#include "server/privileges.h"
#include "source/kernel/perf_event.h"

extern const SourceKind source_cpu;

#define BTF_PATH "/sys/kernel/btf/vmlinux"
#define KALLSYMS_PATH "/proc/kallsyms"
#define AS_ROOT "run profctl doctor with sudo"

/* Returns whether this process could collect. */
static bool check_privileges(DoctorTarget target, SourceSet sources, Findings *findings)
{
    SCOPED(strings_release) StringArray lacks = {0};
    Error error;
    int r = privileges_check(sources, &lacks, &error);
    if (r < 0 && geteuid() != 0 && target == TARGET_PRIVATE)
        findings_add(findings, CHECK_PRIVILEGES, VERDICT_WARNING,
                     "this user can query and import, but not record; run profctl record with sudo");
    else if (r < 0 && geteuid() != 0)
        findings_add(findings, CHECK_PRIVILEGES, VERDICT_UNKNOWN, "only root can tell whether profd may collect; %s",
                     AS_ROOT);
    else if (r < 0)
        findings_add(findings, CHECK_PRIVILEGES, VERDICT_FAILURE, "%s", error.message);
    else if (!lacks.count)
        findings_add(findings, CHECK_PRIVILEGES, VERDICT_OK, "%s has the capabilities that its sources need",
                     target == TARGET_SERVICE ? "profd" : "a profd started from here");
    ARRAY_EACH(lack, &lacks)
        findings_add(findings, CHECK_PRIVILEGES, VERDICT_WARNING, "%s", *lack);
    return r == 0;
}

/* The sampler is put to the verifier, but given no clock. The one clock that is opened is on this thread, and off. */
static int try_sampler(const Config *config, StringArray *problems, Error *error)
{
    Scope scope = {0};
    SourceSetup setup = {.options = config->sources, .scope = &scope};
    BpfLoaderOptions options = {.scope = &scope, .walker = setup.options.walker};
    Source *source = NULL;
    int r = bpf_loader_open(&options, &setup.loader, error);
    if (r == 0)
        r = source_cpu.open(&setup, &source, error);
    if (r == 0) {
        bpf_loader_list_problems(setup.loader, problems);
        source_cpu.free(source);
    }
    bpf_loader_free(setup.loader);
    if (r < 0)
        return r;

    struct perf_event_attr clock = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK, .disabled = 1};
    SCOPED(fd_close) int fd = perf_event_open(&clock, 0, -1, 0);
    return fd < 0 ? perf_event_explain(error, fd, "sampling") : 0;
}

static void check_kernel(DoctorTarget target, const Config *config, bool may_collect, Findings *findings)
{
    struct utsname system;
    uname(&system);
    SCOPED(strings_release) StringArray problems = {0};
    Error error;
    if (!(config->sources.wanted & sources_with(SOURCE_NEEDS_BPF)))
        findings_add(findings, CHECK_KERNEL, VERDICT_OK, "Linux %s, and the sources need no BPF", system.release);
    else if (target == TARGET_SERVICE)
        findings_add(findings, CHECK_KERNEL, VERDICT_OK, "Linux %s runs profd's BPF programs", system.release);
    else if (!may_collect && access(BTF_PATH, F_OK) < 0)
        findings_add(findings, CHECK_KERNEL, target == TARGET_PRIVATE ? VERDICT_WARNING : VERDICT_FAILURE,
                     "Linux %s lacks " BTF_PATH ", so no stacks can be collected; boot a kernel with "
                     "CONFIG_DEBUG_INFO_BTF",
                     system.release);
    else if (!may_collect)
        findings_add(findings, CHECK_KERNEL, VERDICT_UNKNOWN,
                     "Linux %s has BTF, but loading the sampler takes privileges; %s", system.release,
                     geteuid() == 0 ? "grant those first" : AS_ROOT);
    else if (try_sampler(config, &problems, &error) < 0)
        findings_add(findings, CHECK_KERNEL, VERDICT_FAILURE, "Linux %s: %s", system.release, error.message);
    else
        findings_add(findings, CHECK_KERNEL, VERDICT_OK, "Linux %s accepts the sampler and its perf events",
                     system.release);
    ARRAY_EACH(problem, &problems)
        findings_add(findings, CHECK_KERNEL, VERDICT_WARNING, "%s", *problem);

    SCOPED(fd_close) int root_cgroup = cgroup_open("/", &error);
    if (root_cgroup < 0)
        findings_add(findings, CHECK_KERNEL, VERDICT_WARNING,
                     "there is no cgroup v2 hierarchy, so --cgroup and quiet do not work; mount one on "
                     "/sys/fs/cgroup, or use --pid");
}

/* Hidden addresses are all 0. So are a few real ones at the start, which are those of per-CPU variables. */
static void check_kernel_names(Findings *findings)
{
    char text[16 * KIB];
    SCOPED(fd_close) int fd = open(KALLSYMS_PATH, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    text[MAXIMUM(size, 0)] = '\0';
    bool has_addresses = false;
    for (const char *line = text; line && !has_addresses; line = strchr(line + 1, '\n'))
        has_addresses = strtoull(line, NULL, 16);

    if (has_addresses)
        findings_add(findings, CHECK_SYMBOLS, VERDICT_OK, KALLSYMS_PATH " names the kernel's code");
    else
        findings_add(findings, CHECK_SYMBOLS, VERDICT_WARNING, "kernel frames have no names: %s",
                     size > 0 ? KALLSYMS_PATH " hides its addresses; set the sysctl kernel.kptr_restrict to 0 or 1, "
                                              "give profd CAP_SYSLOG, and restart it"
                              : KALLSYMS_PATH " cannot be read; the kernel needs CONFIG_KALLSYMS, and a container "
                                              "must not mask the file");
}

void check_machine(DoctorTarget target, const Config *config, Findings *findings)
{
    bool may_collect = check_privileges(target, config->sources.wanted, findings);
    check_kernel(target, config, may_collect, findings);
    bool has_kernel_frames = config->sources.wanted & sources_with(SOURCE_NEEDS_BPF);
    if (has_kernel_frames && may_collect)
        check_kernel_names(findings);
    else if (has_kernel_frames && geteuid() != 0)
        findings_add(findings, CHECK_SYMBOLS, VERDICT_UNKNOWN, "only root sees the kernel's addresses; %s", AS_ROOT);
}
