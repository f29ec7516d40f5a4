#include "process/rename_limit.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/token_bucket.h"
#include "model/folding.h"

/* Both tables are caches. Whatever slips through one is still within its service's share. */
#define BEARER_SLOTS 4096
#define NAME_SLOTS 4096

/* Of names that no thread of the process has had. A pool whose threads take the names of their jobs has few. */
static const TokenRate new_names = {10, NS_PER_MINUTE};

/* A thread, or a process. */
typedef struct Bearer {
    uint64_t id;
    TokenBucket bucket;
    uint32_t last_name; /* the hash of the last that was admitted */
    char first_name[SAMPLE_NAME_SIZE + 1];
} Bearer;

struct RenameLimit {
    Bearer bearers[BEARER_SLOTS];
    uint32_t taken_names[NAME_SLOTS]; /* hashes, each with its process */
    Buffer folded, renamed;
};

RenameLimit *rename_limit_new(void)
{
    return calloc(1, sizeof(RenameLimit));
}

void rename_limit_free(RenameLimit *limit)
{
    if (!limit)
        return;
    buffer_release(&limit->folded);
    buffer_release(&limit->renamed);
    free(limit);
}

/* A `tid` of 0 stands for the process. Returns the bearer if its name is past the limit, and otherwise NULL. */
static const Bearer *find_excess(RenameLimit *limit, const SampleRecord *record, uint32_t tid, const char *name)
{
    uint64_t now_ns = record->header.time_ns;
    uint64_t program[] = {record->process_start_ns, record->exec_id, record->pid, tid == 0};
    uint64_t program_hash = hash_keyed(program, sizeof program), id = hash_keyed_word(program_hash + tid);
    uint32_t name_hash = (uint32_t)hash_stable(name, strnlen(name, SAMPLE_NAME_SIZE), program_hash);

    Bearer *bearer = &limit->bearers[id % BEARER_SLOTS];
    if (bearer->id != id) {
        bool is_slot_needed = bearer->bucket.full_ns > now_ns + new_names.interval_ns;
        if (!is_slot_needed) {
            *bearer = (Bearer){.id = id, .last_name = name_hash};
            memcpy(bearer->first_name, name, SAMPLE_NAME_SIZE);
        }
        return NULL;
    }
    if (bearer->last_name == name_hash)
        return NULL;

    uint32_t *taken = &limit->taken_names[name_hash % NAME_SLOTS];
    if (*taken != name_hash && !token_bucket_take(&bearer->bucket, new_names, now_ns))
        return bearer;
    *taken = name_hash;
    bearer->last_name = name_hash;
    return NULL;
}

/* A service that is no unit has its name from the process. */
static void rename_process(Labels labels, const char *name, bool is_service_name, Buffer *out)
{
    LABELS_EACH(label, labels) {
        bool is_replaced = string_equal(label, "comm") || (is_service_name && string_equal(label, LABEL_SERVICE));
        if (is_replaced)
            labels_add(out, label, *name ? name : "unknown");
        else
            buffer_append(out, label, (size_t)(label_value(label_value(label)) - label));
    }
}

int rename_limit_apply(RenameLimit *limit, const SampleRecord *record, Labels *labels)
{
    /* Outside profd's pid namespace, tasks have no number to tell them apart by. */
    if (!record->pid)
        return 0;
    const Bearer *thread = find_excess(limit, record, record->tid, record->thread_name);
    const Bearer *process = find_excess(limit, record, 0, record->process_name);
    if (!thread && !process)
        return 0;

    bool is_service_name = string_equal(labels_get(*labels, LABEL_SERVICE), labels_get(*labels, "comm"));
    LabelDetailSet details = (thread ? DETAIL_BIT(DETAIL_OF_THREAD) : 0) | (process ? DETAIL_BIT(DETAIL_OF_COMM) : 0);
    buffer_clear(&limit->folded);
    labels_fold(*labels, details, &limit->folded);
    if (limit->folded.failed)
        return -ENOMEM;
    *labels = labels_in(&limit->folded);
    if (!process)
        return 0;

    buffer_clear(&limit->renamed);
    rename_process(*labels, process->first_name, is_service_name, &limit->renamed);
    if (limit->renamed.failed)
        return -ENOMEM;
    *labels = labels_in(&limit->renamed);
    return 0;
}
