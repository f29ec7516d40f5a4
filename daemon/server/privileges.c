#include "server/privileges.h"

#include <linux/capability.h>
#include <stdio.h>
#include <sys/syscall.h>

typedef struct CapabilityNeed {
    int capability, alternative;
    const char *name;
    const char *without; /* NULL: nothing can be collected */
    bool is_for_root;    /* only root's workers change their user */
} CapabilityNeed;

static const CapabilityNeed needs[] = {
    {CAP_BPF, CAP_SYS_ADMIN, "CAP_BPF", NULL, false},
    {CAP_PERFMON, CAP_SYS_ADMIN, "CAP_PERFMON", NULL, false},
    {CAP_SETUID, CAP_SETUID, "CAP_SETUID", NULL, true},
    {CAP_SETGID, CAP_SETGID, "CAP_SETGID", NULL, true},
    {CAP_KILL, CAP_KILL, "CAP_KILL", "a worker that hangs cannot be stopped", true},
    {CAP_SYS_PTRACE, CAP_SYS_PTRACE, "CAP_SYS_PTRACE", "stacks of processes older than profd are cut short", false},
    {CAP_DAC_READ_SEARCH, CAP_DAC_OVERRIDE, "CAP_DAC_READ_SEARCH", "stacks in other users' private files are cut short",
     false},
    {CAP_SYS_ADMIN, CAP_CHECKPOINT_RESTORE, "CAP_SYS_ADMIN", "stacks in deleted or replaced files are cut short",
     false},
};

static bool has(const struct __user_cap_data_struct *sets, int capability)
{
    return sets[CAP_TO_INDEX(capability)].effective & (1u << (capability & 31));
}

int privileges_check(SourceSet sources, StringArray *problems, Error *error)
{
    if (!(sources & sources_with(SOURCE_NEEDS_BPF)))
        return 0;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {0};
    syscall(SYS_capget, &header, sets);

    for (const CapabilityNeed *need = needs; need < needs + COUNT_OF(needs); need++) {
        if (has(sets, need->capability) || has(sets, need->alternative) || (need->is_for_root && geteuid() != 0))
            continue;
        if (!need->without)
            return error_set(error, -EPERM, "profiling needs the capability %s; %s", need->name,
                             geteuid() == 0 ? "grant it in the unit or the container" : "run as root, with sudo");
        char text[256];
        snprintf(text, sizeof text, "profd lacks %s, so %s; grant it in the unit or the container", need->name,
                 need->without);
        if (problems && strings_push(problems, text) < 0)
            return error_memory(error);
    }
    return 0;
}
