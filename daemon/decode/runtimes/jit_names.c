#include "decode/runtimes/jit_names.h"

#include <search.h>

#define MAX_REPLACED 4096
#define OVERHEAD_BYTES 64 /* of the tree's node, and of two allocations */

/* Its entry follows it. */
typedef struct JitCode {
    uint64_t start, end;
    uint64_t earliest_ns, latest_ns, ended_ns;
    bool has_replaced;
} JitCode;

static const JitEntry *entry_of(const JitCode *code)
{
    return (const void *)(code + 1);
}

static size_t bytes_of(const JitCode *code)
{
    return sizeof *code + entry_of(code)->size + OVERHEAD_BYTES;
}

/* Those in the tree do not overlap. */
static int by_place(const void *left, const void *right)
{
    const JitCode *a = left, *b = right;
    return (a->start >= b->end) - (a->end <= b->start);
}

static JitCode *find_live(const JitNames *names, uint64_t start, uint64_t end)
{
    JitCode **node = tfind(&(JitCode){.start = start, .end = end}, &names->live, by_place);
    return node ? *node : NULL;
}

void jit_names_forget(JitNames *names, uint64_t time_ns)
{
    size_t kept = 0;
    ARRAY_EACH(code, &names->replaced)
        if ((*code)->ended_ns >= time_ns)
            names->replaced.items[kept++] = *code;
        else {
            names->forgotten_until_ns = MAXIMUM(names->forgotten_until_ns, (*code)->ended_ns);
            names->bytes -= bytes_of(*code);
            free(*code);
        }
    names->replaced.count = kept;
}

void jit_names_release(JitNames *names)
{
    ARRAY_EACH(code, &names->replaced)
        free(*code);
    array_release(&names->replaced);
    tdestroy(names->live, free);
    *names = (JitNames){0};
}

int jit_names_add(JitNames *names, const JitEntry *entry, uint64_t earliest_ns, uint64_t latest_ns)
{
    JitCode added = {entry->start, entry->end, earliest_ns, latest_ns, 0, false};
    for (JitCode *old; (old = find_live(names, entry->start, entry->end));) {
        if (names->replaced.count == MAX_REPLACED)
            jit_names_forget(names, UINT64_MAX);
        if (ARRAY_PUSH(&names->replaced, old) < 0)
            return -ENOMEM;
        tdelete(old, &names->live, by_place);
        old->ended_ns = latest_ns;
        names->replaced_until_ns = MAXIMUM(names->replaced_until_ns, latest_ns);
        added.has_replaced = true;
    }
    AUTO(free) JitCode *code = malloc(sizeof *code + entry->size);
    if (!code)
        return -ENOMEM;
    *code = added;
    memcpy(code + 1, entry, entry->size);
    if (!tsearch(code, &names->live, by_place))
        return -ENOMEM;
    names->bytes += bytes_of(TAKE(code));
    return 0;
}

static bool is_same_function(const JitEntry *a, const JitEntry *b)
{
    return string_equal(a->texts, b->texts) && string_equal(jit_entry_source(a), jit_entry_source(b));
}

const JitEntry *jit_names_find(const JitNames *names, uint64_t address, uint64_t time_ns)
{
    const JitCode *live = find_live(names, address, address + 1);
    const JitEntry *found = live && live->earliest_ns <= time_ns ? entry_of(live) : NULL;
    if ((found && (live->latest_ns <= time_ns || !live->has_replaced)) || time_ns >= names->replaced_until_ns)
        return found;
    if (time_ns < names->forgotten_until_ns)
        return NULL;
    ARRAY_EACH(each, &names->replaced) {
        const JitCode *code = *each;
        if (address < code->start || address >= code->end || time_ns < code->earliest_ns || time_ns >= code->ended_ns)
            continue;
        if (found && !is_same_function(found, entry_of(code)))
            return NULL;
        found = entry_of(code);
    }
    return found;
}
