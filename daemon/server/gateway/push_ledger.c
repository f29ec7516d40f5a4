#include "server/gateway/push_ledger.h"

#include <fcntl.h>
#include <limits.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/proto.h"
#include "push.pb-c.h"
#include "schema/wire.h"
#include "server/config/gateway_config.h"
#include "store/layout.h"

/* It has to fit into a request, with the rest of that. */
#define CURSOR_MOST_BYTES (WIRE_MAX_REQUEST_BYTES - 16 * KIB)

/* Something that was dropped is a problem for this long. */
#define LOSS_SHOWN_NS (10 * NS_PER_MINUTE)

#define COUNTED(member)                                                                                                \
    {                                                                                                                  \
#member, offsetof(Profd__PushReport, member)                                                                   \
    }

static const struct {
    const char *key;
    size_t offset;
} counted[] = {
    COUNTED(requests),        COUNTED(bytes),
    COUNTED(windows),         COUNTED(samples),
    COUNTED(failed_attempts), COUNTED(refused_requests),
    COUNTED(refused_samples), COUNTED(rejected_profiles),
    COUNTED(expired_windows),
};

struct PushLedger {
    Pool *writer;
    char path[PATH_MAX];
    Buffer url, cursor;
    uint64_t counts[COUNT_OF(counted)], pending_windows;
    int64_t sent_until_ns;
    Error problem, loss, unread;
    uint64_t loss_ns;

    Task saving;
    Buffer saved; /* the writer's while it is saving */
    bool is_saving;
    int written, result; /* of the last saving: the first on the writer's side */
};

DEFINE_AUTO(PushLedger, push_ledger_free);

static int replace_file(const char *path, const Buffer *content)
{
    char temporary[PATH_MAX + 8];
    snprintf(temporary, sizeof temporary, "%s.new", path);
    SCOPED(fd_close) int fd = open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    int r = fd < 0 ? -errno : content->failed ? -ENOMEM : io_write_all(fd, content->bytes, content->size);
    return r ?: fdatasync(fd) < 0 || rename(temporary, path) < 0 ? -errno : 0;
}

static void save(PushLedger *ledger)
{
    if (ledger->is_saving || (ledger->result == 0 && buffer_equal(&ledger->cursor, &ledger->saved)))
        return;
    buffer_clear(&ledger->saved);
    buffer_append(&ledger->saved, ledger->cursor.bytes, ledger->cursor.size);
    ledger->is_saving = true;
    pool_submit(ledger->writer, &ledger->saving);
}

static void save_run(Task *task)
{
    PushLedger *ledger = CONTAINER_OF(task, PushLedger, saving);
    ledger->written = replace_file(ledger->path, &ledger->saved);
}

static void save_done(Task *task)
{
    PushLedger *ledger = CONTAINER_OF(task, PushLedger, saving);
    ledger->is_saving = false;
    if ((ledger->result = ledger->written) == 0)
        save(ledger);
}

static void note_loss(PushLedger *ledger)
{
    if (!ledger->loss_ns || clock_monotonic_ns() >= ledger->loss_ns + LOSS_SHOWN_NS)
        log_warning("%s", ledger->loss.message);
    ledger->loss_ns = clock_monotonic_ns();
}

int push_ledger_open(const char *store, const char *url, Pool *writer, PushLedger **ret, Error *error)
{
    AUTO(push_ledger_free) PushLedger *ledger = calloc(1, sizeof *ledger);
    if (!ledger)
        return error_memory(error);
    ledger->writer = writer;
    ledger->saving = (Task){.run = save_run, .done = save_done};
    snprintf(ledger->path, sizeof ledger->path, "%s/" PUSH_CURSOR_FILE, store);
    push_describe_url(url, &ledger->url);

    int r = io_read_file(ledger->path, CURSOR_MOST_BYTES, &ledger->cursor);
    AUTO(proto_free)
    Profd__PushCursor *stored =
        r < 0 ? NULL : profd__push_cursor__unpack(NULL, ledger->cursor.size, ledger->cursor.bytes);
    if (r < 0 && r != -ENOENT && r != -EFBIG)
        return error_set(error, r, "cannot read %s: %m", ledger->path);
    if (!stored || !stored->since_ns) {
        Profd__PushCursor first = PROFD__PUSH_CURSOR__INIT;
        first.since_ns = clock_wall_ns();
        buffer_clear(&ledger->cursor);
        proto_append(&ledger->cursor, &first.base);
        error_format(&ledger->loss, 0, "%.600s was damaged, so pushing goes on from now", ledger->path);
        if (r != -ENOENT)
            note_loss(ledger);
    }
    if (ledger->cursor.failed || ledger->url.failed)
        return error_memory(error);
    save(ledger);
    *ret = TAKE(ledger);
    return 0;
}

void push_ledger_free(PushLedger *ledger)
{
    if (!ledger || ledger->is_saving)
        return;
    buffer_release(&ledger->url);
    buffer_release(&ledger->cursor);
    buffer_release(&ledger->saved);
    free(ledger);
}

void push_ledger_set_url(PushLedger *ledger, const char *url)
{
    buffer_clear(&ledger->url);
    push_describe_url(url, &ledger->url);
}

const Buffer *push_ledger_cursor(const PushLedger *ledger)
{
    return &ledger->cursor;
}

static void follow_problem(PushLedger *ledger, const char *problem)
{
    char clean[400];
    text_clean(problem, clean, sizeof clean);
    bool had_one = ledger->problem.message[0];
    error_format(&ledger->problem, 0, "cannot push to %.200s: %s; the windows wait in the store",
                 buffer_text(&ledger->url), clean);
    if (!*problem)
        ledger->problem.message[0] = '\0';
    if (*problem && !had_one)
        log_warning("%s", ledger->problem.message);
    if (!*problem && had_one)
        log_info("pushing again");
}

void push_ledger_add(PushLedger *ledger, const Profd__PushReport *report)
{
    for (size_t i = 0; i < COUNT_OF(counted); i++)
        ledger->counts[i] += *(const uint64_t *)(const void *)((const char *)report + counted[i].offset);
    ledger->pending_windows = report->pending_windows;
    ledger->sent_until_ns = report->sent_until_ns ?: ledger->sent_until_ns;
    follow_problem(ledger, report->problem);
    if (report->cursor.len)
        text_clean(report->unread, ledger->unread.message, sizeof ledger->unread.message);
    if (*report->refusal || report->expired_windows) {
        char clean[400];
        text_clean(report->refusal, clean, sizeof clean);
        error_format(&ledger->loss, 0,
                     *clean
                         ? "the receiver refused some data, which is not sent again: %s"
                         : "%ssome windows grew older than push-max-age, or were thinned, before they could be pushed",
                     clean);
        note_loss(ledger);
    }
    if (report->cursor.len && report->cursor.len <= CURSOR_MOST_BYTES) {
        Buffer cursor = {0};
        buffer_append(&cursor, report->cursor.data, report->cursor.len);
        cursor = cursor.failed ? cursor : EXCHANGE(ledger->cursor, cursor);
        buffer_release(&cursor);
    }
    save(ledger);
}

json_t *push_ledger_describe(const PushLedger *ledger, json_t *problems)
{
    char url[1024];
    text_clean(buffer_text(&ledger->url), url, sizeof url);
    json_t *object =
        json_pack("{ss sI so}", "url", url, "pending_windows", (json_int_t)ledger->pending_windows, "sent_until_ns",
                  ledger->sent_until_ns ? json_integer(ledger->sent_until_ns) : json_null());
    for (size_t i = 0; i < COUNT_OF(counted); i++)
        json_object_set_new(object, counted[i].key, json_integer((json_int_t)ledger->counts[i]));
    if (ledger->problem.message[0])
        json_array_append_new(problems, json_string(ledger->problem.message));
    if (ledger->loss_ns && clock_monotonic_ns() < ledger->loss_ns + LOSS_SHOWN_NS)
        json_array_append_new(problems, json_string(ledger->loss.message));
    if (ledger->unread.message[0])
        json_array_append_new(problems, json_sprintf("pushing %s", ledger->unread.message));
    if (ledger->result < 0)
        json_array_append_new(problems,
                              json_sprintf("cannot write " PUSH_CURSOR_FILE
                                           " in the store: %s; after a restart, some windows would be sent again",
                                           strerror(-ledger->result)));
    return object;
}
