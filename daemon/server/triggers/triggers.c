#include "server/triggers/triggers.h"

#include <assert.h>
#include <ctype.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/hash.h"
#include "base/io.h"
#include "base/log.h"
#include "base/paths.h"
#include "jobs/spawn.h"
#include "server/triggers/record_command.h"
#include "store/layout.h"
#include "store/retention/triggered.h"

#define CHECK_INTERVAL_NS NS_PER_S

/* Beyond the recording's duration: for starting, and for the names of large programs. */
#define GRACE_NS (3 * NS_PER_MINUTE)

#define NAME_MOST_BYTES 40

static void prune(Triggers *triggers);

static void prune_run(Task *task)
{
    Triggers *triggers = CONTAINER_OF(task, Triggers, pruning.task);
    Pruning *pruning = &triggers->pruning;
    pruning->is_full = !triggered_recordings_prune(triggers->config->db, pruning->max_bytes, pruning->spared);
}

static void prune_done(Task *task)
{
    Triggers *triggers = CONTAINER_OF(task, Triggers, pruning.task);
    Pruning *pruning = &triggers->pruning;
    pruning->is_running = false;
    if (triggers->has_shut_down)
        return;
    if (pruning->is_full && triggers->state == TRIGGERS_RECORDING && string_equal(pruning->spared, triggers->name)) {
        log_warning("the recording %s has reached trigger-max-size, and ends early", triggers->name);
        sd_event_source_send_child_signal(triggers->child, SIGINT, NULL, 0);
        triggers->state = TRIGGERS_STOPPING;
    }
    if (EXCHANGE(pruning->is_due_again, false))
        prune(triggers);
}

static void prune(Triggers *triggers)
{
    Pruning *pruning = &triggers->pruning;
    if (pruning->is_running) {
        pruning->is_due_again = true;
        return;
    }
    *pruning = (Pruning){
        {.run = prune_run, .done = prune_done}, .is_running = true, .max_bytes = triggers->config->triggers.max_bytes};
    memcpy(pruning->spared, triggers->name, sizeof pruning->spared);
    pool_submit(triggers->services->writer, &pruning->task);
}

static int on_timer(sd_event_source *source, UNUSED uint64_t usec, void *context)
{
    Triggers *triggers = context;
    if (clock_monotonic_ns() > triggers->deadline_ns)
        sd_event_source_send_child_signal(triggers->child, SIGKILL, NULL, 0);
    prune(triggers);
    sd_event_source_set_time_relative(source, CHECK_INTERVAL_NS / NS_PER_US);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

static int on_exit_of(UNUSED sd_event_source *source, const siginfo_t *info, void *context)
{
    Triggers *triggers = context;
    if (info->si_code != CLD_EXITED || info->si_status != 0)
        log_warning("the triggered recording %s has failed", triggers->name);
    triggers->child = sd_event_source_unref(triggers->child);
    triggers->timer = sd_event_source_disable_unref(triggers->timer);
    triggers->state = TRIGGERS_WATCHING;
    prune(triggers);
    return 0;
}

static int start_profctl(Triggers *triggers, const StringArray *arguments)
{
    AUTO(free) char *program = NULL;
    AUTO(free) const char **words = calloc(arguments->count + 1, sizeof *words);
    SCOPED(fd_close) int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (!words || null_fd < 0)
        return -errno;
    int r = io_find_program("profctl", installed_bin_directory, &program);
    if (r < 0)
        return r;
    memcpy(words, arguments->items, arguments->count * sizeof *words);

    pid_t pid;
    sd_event *loop = triggers->services->loop;
    r = spawn_helper(program, words, (char *[]){NULL}, (int[]){null_fd, null_fd, STDERR_FILENO, null_fd}, &pid);
    if (r < 0)
        return r;
    r = spawn_watch(loop, pid, on_exit_of, triggers, &triggers->child);
    if (r < 0)
        return r;
    triggers->state = TRIGGERS_RECORDING;
    r = sd_event_add_time_relative(loop, &triggers->timer, CLOCK_MONOTONIC, CHECK_INTERVAL_NS / NS_PER_US, 0, on_timer,
                                   triggers);
    if (r < 0)
        sd_event_source_send_child_signal(triggers->child, SIGKILL, NULL, 0);
    return r;
}

/* As in trigger-shop-20261225-031200, in UTC. */
static void make_name(const char *service, char name[RECORDING_NAME_MAX + 1])
{
    char *at = stpcpy(name, TRIGGERED_PREFIX);
    for (size_t i = 0; service[i] && i < NAME_MOST_BYTES; i++)
        *at++ = isalnum((unsigned char)service[i]) || strchr("._-", service[i]) ? service[i] : '_';
    *at++ = '-';
    ShortText date = date_format(clock_wall_ns(), 0);
    for (const char *letter = date.text; *letter; letter++)
        if (*letter == ' ' || isdigit((unsigned char)*letter))
            *at++ = *letter == ' ' ? '-' : *letter;
    *at = '\0';
}

static uint64_t hash_of(const char *service)
{
    return hash_stable(service, strlen(service), 0);
}

/* How many recordings ago, or TRIGGERS_REMEMBERED. */
static size_t age_of(const Triggers *triggers, const char *service)
{
    size_t age = 0;
    while (age < TRIGGERS_REMEMBERED && triggers->recorded[age] != hash_of(service))
        age++;
    return age;
}

typedef struct Firing {
    TriggerRule rule;
    const char *service; /* NULL if none has fired */
    size_t age;
    double excess; /* as a multiple of the threshold */
} Firing;

/* The service that has waited longest for its turn goes first, so that one which is always busy cannot take them all.
 */
static void try_rule(const Triggers *triggers, const Window *window, const TriggerRule *rule, Firing *best)
{
    const Signals *signals = &triggers->last;
    for (uint32_t id = 0; id < signals->names.count; id++) {
        const char *service = interner_key(&signals->names, id);
        double excess = signals->services.items[id].values[rule->signal] / rule->threshold;
        if (excess <= 1 || (*rule->service && !string_equal(rule->service, service)))
            continue;
        size_t age = age_of(triggers, service);
        bool is_better = !best->service || age > best->age || (age == best->age && excess > best->excess);
        if (is_better && record_command_can_reach(window, service))
            *best = (Firing){*rule, service, age, excess};
    }
}

static void fire(Triggers *triggers, const Window *window, const Firing *firing)
{
    assert(triggers->state == TRIGGERS_WATCHING);
    triggers->fired_ns = clock_monotonic_ns();
    triggers->deadline_ns = triggers->fired_ns + (uint64_t)(firing->rule.duration_ns + GRACE_NS);
    memmove(triggers->recorded + 1, triggers->recorded,
            MINIMUM(firing->age, TRIGGERS_REMEMBERED - 1) * sizeof *triggers->recorded);
    triggers->recorded[0] = hash_of(firing->service);
    make_name(firing->service, triggers->name);

    SCOPED(strings_release) StringArray arguments = {0};
    RecordOrder order = {clients_socket_path(triggers->clients), triggers->name, firing->service, &firing->rule,
                         .may_take_cgroups = !triggers->config->pids.count};
    int r = record_command_make(window, &order, &arguments);
    if (r == 0)
        r = start_profctl(triggers, &arguments);
    if (r < 0)
        log_warning("a trigger cannot run profctl: %s", strerror(-r));
    else
        log_info("%s has passed its trigger on %s", firing->service, trigger_signal_name(firing->rule.signal));
}

/* A window that was cut short says too little. */
static void on_window(WindowWatcher *watcher, const Window *window)
{
    Triggers *triggers = CONTAINER_OF(watcher, Triggers, watcher);
    const TriggerConfig *config = &triggers->config->triggers;
    if (!config->rules.count || triggers->has_shut_down ||
        window->end_ns - window->start_ns < triggers->config->window_ns / 2)
        return;
    SCOPED(signals_release) Signals signals = {0};
    if (signals_measure(window, &triggers->last, &signals) < 0)
        return log_warning("out of memory; the triggers have missed a window");
    signals = EXCHANGE(triggers->last, signals);

    bool is_too_soon = triggers->fired_ns && clock_monotonic_ns() < triggers->fired_ns + (uint64_t)config->interval_ns;
    if (triggers->state != TRIGGERS_WATCHING || is_too_soon)
        return;
    Firing best = {0};
    ARRAY_EACH(text, &config->rules) {
        TriggerRule rule;
        if (trigger_rule_parse(*text, &rule, &(Error){0}) == 0)
            try_rule(triggers, window, &rule, &best);
    }
    if (best.service)
        fire(triggers, window, &best);
}

void triggers_init(Triggers *triggers, const Services *services, const Config *config, const Clients *clients)
{
    *triggers = (Triggers){{on_window}, services, config, .clients = clients};
}

void triggers_shut_down(Triggers *triggers)
{
    triggers->has_shut_down = true;
    if (triggers->child)
        sd_event_source_send_child_signal(triggers->child, SIGKILL, NULL, 0);
    triggers->child = sd_event_source_disable_unref(triggers->child);
    triggers->timer = sd_event_source_disable_unref(triggers->timer);
    signals_release(&triggers->last);
}
