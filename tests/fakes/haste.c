/*
 * Preloaded, it spares a test a long wait. HASTE is "SECONDS FILE": while FILE exists, a timer of the event loop that
 * is set to just that many seconds gets half a second. CPU_HASTE is the same, but other processes then seem to use that
 * much CPU time in each second.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <systemd/sd-event.h>
#include <time.h>
#include <unistd.h>

#define US_PER_S 1000000
#define NS_PER_S 1000000000

#define ORIGINAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static uint64_t hurry(uint64_t delay_us)
{
    char *file;
    uint64_t chosen_us = strtoull(getenv("HASTE") ?: "0 ", &file, 10) * US_PER_S;
    return delay_us == chosen_us && access(file + 1, F_OK) == 0 ? US_PER_S / 2 : delay_us;
}

/* The clocks of other processes have negative ids. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    int r = ORIGINAL(clock_gettime)(clock, time);
    const char *setting = getenv("CPU_HASTE");
    if (r < 0 || clock >= 0 || !setting)
        return r;
    char *file;
    long factor = strtol(setting, &file, 10);
    if (access(file + 1, F_OK) == 0) {
        long ns = time->tv_nsec * factor;
        *time = (struct timespec){time->tv_sec * factor + ns / NS_PER_S, ns % NS_PER_S};
    }
    return 0;
}

int sd_event_add_time_relative(sd_event *loop, sd_event_source **source, clockid_t clock, uint64_t delay_us,
                               uint64_t accuracy_us, sd_event_time_handler_t handler, void *context)
{
    return ORIGINAL(sd_event_add_time_relative)(loop, source, clock, hurry(delay_us), accuracy_us, handler, context);
}

int sd_event_source_set_time_relative(sd_event_source *source, uint64_t delay_us)
{
    return ORIGINAL(sd_event_source_set_time_relative)(source, hurry(delay_us));
}
