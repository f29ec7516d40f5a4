#include "store/format/event_chunk.h"

#include "store/format/chunk.h"

#define EVENTS_PER_CHUNK 16384

static int by_start(const void *left, const void *right)
{
    return COMPARE(((const ThreadEvent *)left)->start_ns, ((const ThreadEvent *)right)->start_ns);
}

void event_chunks_insert(Database *database, int64_t window_id, int64_t window_start_ns, ThreadEvents *events)
{
    SCOPED(buffer_release) Buffer bytes = {0};
    ARRAY_SORT(events, by_start);
    for (size_t i = 0; i < events->count; i++) {
        const ThreadEvent *event = &events->items[i];
        uint64_t numbers[] = {event->kind,
                              zigzag_encode(event->start_ns - (bytes.size ? event[-1].start_ns : window_start_ns)),
                              (uint64_t)event->duration_ns,
                              event->series,
                              event->stack,
                              event->tid,
                              event->cpu,
                              event->value};
        for (size_t k = 0; k < COUNT_OF(numbers); k++)
            buffer_varint(&bytes, numbers[k]);
        if (bytes.failed)
            database_fail(database, -ENOMEM, "out of memory");
        if (i + 1 < events->count && (i + 1) % EVENTS_PER_CHUNK)
            continue;
        database_run(database, "INSERT INTO event_chunk VALUES (?, ?)",
                     NUMBER(window_id * CHUNKS_PER_WINDOW + (int64_t)(i / EVENTS_PER_CHUNK)),
                     BLOB(bytes.bytes, bytes.size));
        buffer_truncate(&bytes, 0);
    }
}

EventReader event_reader(Database *database, int64_t window_id, int64_t window_start_ns)
{
    EventReader reader = {.database = database, .window_start_ns = window_start_ns};
    reader.rows =
        database_query(database, "SELECT events FROM event_chunk WHERE id >= ? AND id < ?", CHUNKS_OF(window_id));
    return reader;
}

static bool decode(Cursor *bytes, ThreadEvent *event)
{
    event->kind = (uint32_t)cursor_varint(bytes);
    bool is_sound = !__builtin_add_overflow(event->start_ns, zigzag_decode(cursor_varint(bytes)), &event->start_ns);
    event->duration_ns = (int64_t)cursor_varint(bytes);
    uint32_t *numbers[] = {&event->series, &event->stack, &event->tid, &event->cpu, &event->value};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = (uint32_t)cursor_varint(bytes);
    return is_sound && !bytes->failed && event->start_ns >= 0 && event->duration_ns >= 0 &&
           event->duration_ns <= INT64_MAX - event->start_ns;
}

bool event_reader_next(EventReader *reader)
{
    do {
        while (!cursor_has_more(&reader->bytes)) {
            if (!reader->rows || !database_row(reader->database, reader->rows))
                return false;
            reader->bytes = column_bytes(reader->rows, 0);
            reader->event.start_ns = reader->window_start_ns;
        }
        if (!decode(&reader->bytes, &reader->event))
            database_damaged(reader->database);
    } while (reader->event.kind >= THREAD_EVENT_KIND_COUNT && !reader->database->failure);
    return !reader->database->failure;
}
