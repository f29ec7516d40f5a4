#include "source/processes/service_events.h"

#include "base/hash.h"

#define MOST_PROGRAMS 16384

/* A start is a restart if it comes this soon after the end. */
#define RESTART_WITHIN_NS NS_PER_MINUTE

/* A unit that ends well after less than this is a job. So is any other program that fails after less than the second.
 */
#define UNIT_LEAST_NS (30 * NS_PER_S)
#define FAILED_LEAST_NS NS_PER_S

/* One program of one service. */
typedef struct ServiceProgram {
    uint64_t key;
    uint64_t build;      /* a hash of its file's content, or 0 */
    uint64_t stopped_ns; /* when it last ended in a way that a restart may follow, or 0 */
} ServiceProgram;

void service_events_release(Lives *lives)
{
    MAP_EACH(ServiceProgram, program, &lives->services)
        free(program);
    map_release(&lives->services);
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return hash_stable(text, strlen(text) + 1, seed);
}

static bool is_in_unit(const Life *life)
{
    Labels labels = labels_in(&life->labels);
    return string_ends_with(labels_get(labels, "unit"), ".service") && !*labels_get(labels, "container");
}

/* NULL without memory. A unit's program may move to another path, and outside of units many share a name. */
static ServiceProgram *program_of(Lives *lives, const Life *life)
{
    Labels labels = labels_in(&life->labels);
    uint64_t key = hash_text(labels_get(labels, "comm"), hash_text(labels_get(labels, LABEL_SERVICE), 0));
    if (!is_in_unit(life)) {
        key = hash_text(life->executable ?: "", hash_text(labels_get(labels, "user"), key));
        key = hash_text(labels_get(labels, *labels_get(labels, "pod_uid") ? "pod_uid" : "container"), key);
    }
    ServiceProgram *program = map_get(&lives->services, &key);
    if (program)
        return program;

    if (lives->services.count >= MOST_PROGRAMS)
        service_events_release(lives);
    AUTO(free) ServiceProgram *added = malloc(sizeof *added);
    if (!added)
        return NULL;
    *added = (ServiceProgram){.key = key};
    return map_put(&lives->services, added) < 0 ? NULL : TAKE(added);
}

/* 0 if its file could not be read. */
static uint64_t take_build(Lives *lives, Life *life)
{
    uint64_t id = EXCHANGE(life->program_stack, 0);
    const StackEntry *entry = stack_table_get(&lives->stacks, id);
    lives->stack.count = 0;
    if (entry)
        stack_entry_copy(entry, &lives->stack);
    const CodeFile *file = lives->stack.count ? lives->stack.frames[0].file : NULL;
    uint64_t build = file && file->kind == FILE_USER && file->id.size ? file->id.hash : 0;
    stack_table_drop(&lives->stacks, id);
    return build;
}

void service_events_note_program(Lives *lives, Life *life)
{
    uint64_t build = life->program_stack ? take_build(lives, life) : 0;
    ServiceProgram *program = build ? program_of(lives, life) : NULL;
    if (!program)
        return;
    if (program->build && program->build != build && life->began_ns >= lives->began_ns)
        life->event = EVENT_OF_DEPLOY;
    program->build = build;
}

/* A unit's main process is the one whose parent is outside it. Any other service is a program by itself. */
static bool leads_service(const Life *life)
{
    if (is_in_unit(life))
        return life->flags & PROCESS_LEADS_CGROUP;
    return life->has_execed || life->flags & PROCESS_LEADS_CGROUP;
}

void service_events_note_exec(Lives *lives, Life *life)
{
    ServiceProgram *program = leads_service(life) ? program_of(lives, life) : NULL;
    if (program && program->stopped_ns && life->began_ns >= program->stopped_ns) {
        life->event = life->began_ns < program->stopped_ns + RESTART_WITHIN_NS ? EVENT_OF_RESTART : NULL;
        program->stopped_ns = 0;
    }
}

void service_events_note_end(Lives *lives, const Life *life, const char *exit)
{
    uint64_t lived_ns = life->seen_ns - MINIMUM(life->seen_ns, life->began_ns);
    bool has_failed = exit_is_failure(exit), is_signalled = string_after(exit, "SIG");
    bool has_stopped = (has_failed || is_signalled) && lived_ns >= FAILED_LEAST_NS;
    if (is_in_unit(life))
        has_stopped |= has_failed || (lived_ns >= UNIT_LEAST_NS && !string_equal(exit, EXIT_EXEC));
    ServiceProgram *program = has_stopped && leads_service(life) ? program_of(lives, life) : NULL;
    if (program)
        program->stopped_ns = life->seen_ns;
}
