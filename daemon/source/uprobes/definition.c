#include "source/uprobes/definition.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/mount.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/io.h"
#include "bpf/uprobes.h"
#include "source/kernel/tracepoint.h"
#include "source/polling/sysfs.h"

#define GROUP "profd"

/* The kernel lets go of an event a moment after its last descriptor is closed. */
#define REMOVAL_TRIES 100
#define REMOVAL_PAUSE_US 20000

/* A mount that is attached nowhere, and so ends with its descriptor. */
static int mount_tracefs(void)
{
    SCOPED(fd_close) int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
    if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
}

static int read_at(const Definition *definition, const char *path, Buffer *text)
{
    SCOPED(fd_close) int fd = openat(definition->tracefs_fd, path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : io_read_all(fd, 16 * MIB, text);
}

static int command(const Definition *definition, const char *line)
{
    return io_write_all(definition->list_fd, line, strlen(line));
}

/* The kernel refuses this for one that is in use. */
static int remove_event(const Definition *definition, const char *name)
{
    return command(definition, path_of("-:" GROUP "/%s\n", name).text);
}

static void remove_unused(const Definition *definition)
{
    SCOPED(buffer_release) Buffer list = {0};
    read_at(definition, "uprobe_events", &list);
    const char *last = "";
    for (char *rest = (char *)list.bytes, *line; (line = strsep(&rest, "\n"));) {
        const char *name = string_after(strsep(&line, " "), "p:" GROUP "/");
        if (name && !string_equal(name, last))
            remove_event(definition, last = name);
    }
}

static int open_list(Definition *definition, Error *error)
{
    const char *mounted = tracefs_path();
    definition->tracefs_fd = mounted ? open(mounted, O_PATH | O_DIRECTORY | O_CLOEXEC) : mount_tracefs();
    if (definition->tracefs_fd < 0)
        return error_set(error, -errno,
                         "cannot reach tracefs: %m; mount it on /sys/kernel/tracing, or grant profd CAP_SYS_ADMIN");
    /* Truncating this file would remove everyone's probes. */
    definition->list_fd = openat(definition->tracefs_fd, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
    if (definition->list_fd < 0 || flock(definition->list_fd, LOCK_EX) < 0)
        return error_set(error, -errno, "cannot open tracefs's uprobe_events: %m; %s",
                         errno == ENOENT
                             ? "the kernel needs CONFIG_UPROBE_EVENTS"
                             : "profd has to be root, with tracefs writable and the kernel not locked down");
    return 0;
}

int definition_open(Definition *definition, const Placements *placements, const IntArray *file_fds, Error *error)
{
    int r = open_list(definition, error);
    if (r < 0)
        return r;
    remove_unused(definition);
    uint64_t chance;
    if (getrandom(&chance, sizeof chance, GRND_INSECURE) < 0)
        chance = clock_monotonic_ns();
    snprintf(definition->name, sizeof definition->name, "r%016" PRIx64, chance);

    ARRAY_EACH(placement, placements) {
        Path line = path_of("p:" GROUP "/%s /proc/self/fd/%d:0x%" PRIx32 " action=\\0x%llx:u64\n", definition->name,
                            file_fds->items[placement->file], placement->offset, UPROBES_TAG | placement->first_action);
        if ((r = command(definition, line.text)) < 0)
            return error_set(error, -EIO, "the kernel refuses a probe: %s; tracefs's error_log may say why",
                             strerror(-r));
    }
    SCOPED(buffer_release) Buffer id = {0};
    if ((r = read_at(definition, path_of("events/" GROUP "/%s/id", definition->name).text, &id)) < 0)
        return error_set(error, r, "cannot find the probes in tracefs: %m");
    definition->id = strtoull(buffer_text(&id), NULL, 10);
    return 0;
}

void definition_unlock(const Definition *definition)
{
    flock(definition->list_fd, LOCK_UN);
}

void definition_release(Definition *definition)
{
    for (int i = 0; *definition->name && i < REMOVAL_TRIES && remove_event(definition, definition->name) == -EBUSY; i++)
        usleep(REMOVAL_PAUSE_US);
    fd_close(&definition->list_fd);
    fd_close(&definition->tracefs_fd);
    *definition = DEFINITION_NONE;
}
