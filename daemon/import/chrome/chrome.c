/* Chrome's trace format and V8's .cpuprofile and .heapprofile: spans, counters and samples. */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "import/chrome/items.h"
#include "import/formats.h"
#include "import/samples.h"

#define MAX_LENGTH_DAYS 1000

/* Times from here on, in 2001, are since the epoch, and not since some boot. */
#define LEAST_WALL_NS (1000000000 * NS_PER_S)

typedef struct SpanTrack {
    Track track;
    Buffer labels;
} SpanTrack;

typedef struct Chrome {
    Document document;
    Items items;
    Interner named; /* processes and threads */
    IdArray names;
    ARRAY(SpanTrack) tracks;
    const ChromeEvent *labelled; /* the thread that the import's labels are of, or NULL */
    uint64_t spans;
} Chrome;

static void chrome_release(Chrome *chrome)
{
    document_release(&chrome->document);
    array_release(&chrome->items.all);
    array_release(&chrome->items.nodes);
    interner_release(&chrome->items.tracks);
    interner_release(&chrome->named);
    array_release(&chrome->names);
    ARRAY_EACH(track, &chrome->tracks)
        buffer_release(&track->labels);
    array_release(&chrome->tracks);
}

static bool chrome_recognises(Cursor head)
{
    Word text = word_between((const char *)head.at, (const char *)head.end);
    word_cut_start(&text, "\xef\xbb\xbf");
    const char *first = text.at + strspn(text.at, " \t\r\n");
    const char *second = *first ? first + 1 + strspn(first + 1, " \t\r\n") : first;
    return (*first == '{' && *second == '"') || (*first == '[' && (*second == '{' || *second == ']'));
}

/* For JSON after a banner. */
static Confidence chrome_rate_line(Word line)
{
    line.size = MINIMUM(line.size, KIB);
    return word_find(line, "\"traceEvents\"") || word_find(line, "\"functionName\"") ||
                   (word_find(line, "\"ph\"") && (word_find(line, "\"ts\"") || line.size < 20))
               ? CONFIDENCE_LIKELY
               : CONFIDENCE_NONE;
}

static int read_names(Chrome *chrome)
{
    ARRAY_EACH(event, &chrome->document.events) {
        Word name = event->phase == 'M' ? document_text(&chrome->document, event->name) : NO_WORD;
        uint64_t key[] = {event->pid, word_is(name, "thread_name") ? event->tid : NO_ID};
        uint32_t id;
        if (!word_is(name, "thread_name") && !word_is(name, "process_name"))
            continue;
        if (interner_add(&chrome->named, key, sizeof key, &id) < 0 || ARRAY_EXTEND(&chrome->names, id + 1) < 0)
            return -ENOMEM;
        chrome->names.items[id] = event->argument;
    }
    return 0;
}

/* Of a process if `tid` is NO_ID. Some programs write a name in place of a number. */
static Word name_of(const Chrome *chrome, uint64_t pid, uint64_t tid)
{
    uint64_t key[] = {pid, tid}, own = tid == NO_ID ? pid : tid;
    uint32_t id;
    if (interner_find(&chrome->named, key, sizeof key, &id))
        return document_text(&chrome->document, chrome->names.items[id]);
    return document_text(&chrome->document, own & ID_IS_TEXT ? (uint32_t)own : 0);
}

/* One that is no number of 31 bits gets one above those. */
static uint32_t tid_of(const ChromeEvent *event)
{
    return event->tid <= INT32_MAX ? (uint32_t)event->tid : 1u << 31 | (uint32_t)(event->tid % INT32_MAX);
}

static void label_process(Chrome *chrome, const ChromeEvent *event)
{
    chrome->labelled = NULL;
    Word name = name_of(chrome, event->pid, NO_ID);
    import_label_process(chrome->items.import, event->pid, name, NO_WORD);
    if (!name.size)
        import_label(chrome->items.import, word_of(LABEL_SERVICE), word_of("unknown"));
    import_label(chrome->items.import, word_of(LABEL_SPAN_NAME),
                 event->name ? document_text(&chrome->document, event->name) : word_of("unnamed"));
}

static void deliver_span(Chrome *chrome, const Item *item, int64_t time_ns)
{
    Import *import = chrome->items.import;
    SpanTrack *own = &chrome->tracks.items[item->track];
    if (!own->track.type) {
        label_process(chrome, item->event);
        import_label(import, word_of(LABEL_SPAN_KIND),
                     word_of(strchr("XBE", item->event->phase) ? SPAN_KIND_EVENT : SPAN_KIND_ASYNC));
        import_label(import, word_of(LABEL_SPAN_CATEGORY), document_text(&chrome->document, item->event->category));
        own->labels = EXCHANGE(import->labels, (Buffer){0});
        own->track = (Track){&profile_type_span, labels_in(&own->labels), .process.pid = import->pid};
        import->failure = own->labels.failed ? -ENOMEM : import->failure;
    }
    chrome->spans++;
    import_add_span(import, &own->track,
                    &(Span){time_ns, item->duration_ns, tid_of(item->event), .state = item->state});
}

static void deliver_point(Chrome *chrome, const Item *item, int64_t time_ns)
{
    Import *import = chrome->items.import;
    const ChromeEvent *event = item->event;
    char number[32];
    label_process(chrome, event);
    import_label(import, word_of("series"), document_text(&chrome->document, event->argument));
    snprintf(number, sizeof number, "%" PRIu64, event->id);
    if (event->id != NO_ID)
        import_label(import, word_of("id"),
                     event->id & ID_IS_TEXT ? document_text(&chrome->document, (uint32_t)event->id) : word_of(number));
    snprintf(number, sizeof number, "%" PRIu32, import->pid);
    labels_add(&import->labels, LABEL_PID, import->pid ? number : "");
    import->failure = import->labels.failed ? -ENOMEM : import->failure;
    import_add_point(import, &(Counter){COUNTER_TRACE, "value", labels_in(&import->labels)},
                     (Point){time_ns, item->duration_ns, event->value});
}

/* Parents that form a loop end at the limit on frames. */
static void deliver_sample(Chrome *chrome, const Item *item, ImportedType *type)
{
    Import *import = chrome->items.import;
    const ChromeEvent *thread = item->event;
    if (EXCHANGE(chrome->labelled, thread) != thread)
        import_label_process(import, thread->pid, name_of(chrome, thread->pid, NO_ID),
                             name_of(chrome, thread->pid, thread->tid));
    import->stack.count = 0;
    for (uint32_t node = item->node, steps = 0; node && steps++ < STACK_MAX_FRAMES;
         node = chrome->items.nodes.items[node].parent)
        import_push(import, chrome->items.nodes.items[node].frame);
    if (!import->stack.count)
        import_push(import, import_function(import, word_of("(root)")));
    if (item->samples > 1)
        import_count(import, type, (uint64_t)item->duration_ns, item->samples);
    else
        import_count_tick(import, type, (uint64_t)item->duration_ns, tid_of(thread), 0);
}

static int by_time(const void *left, const void *right)
{
    return COMPARE(((const Item *)left)->time_ns, ((const Item *)right)->time_ns);
}

static int deliver(Chrome *chrome, Error *error)
{
    Import *import = chrome->items.import;
    int64_t start_ns = INT64_MAX;
    ARRAY_SORT(&chrome->items.all, by_time);
    ARRAY_EACH(item, &chrome->items.all)
        start_ns = MINIMUM(start_ns, item->time_ns - (item->kind == ITEM_POINT ? 0 : item->duration_ns));
    if ((chrome->items.all.items[chrome->items.all.count - 1].time_ns - start_ns) / NS_PER_DAY >= MAX_LENGTH_DAYS)
        return error_set(error, -EBADMSG,
                         "its times span more than %d days; they have to be microseconds, on one clock",
                         MAX_LENGTH_DAYS);
    import->has_wall_clock = start_ns >= LEAST_WALL_NS;
    import->wall_offset_ns = start_ns;
    import->sources |= chrome->items.tracks.count ? SOURCE_BIT(SOURCE_SPANS) | SOURCE_BIT(SOURCE_EVENTS) : 0;
    import_begin(import, 0);
    ImportedType *type = import_type(import, word_of(profile_type_cpu.name), word_of(profile_type_cpu.unit));
    for (size_t i = 0; i < chrome->items.all.count && !import->failure; i++) {
        const Item *item = &chrome->items.all.items[i];
        import->time_ns = (uint64_t)(item->time_ns - start_ns);
        if (item->kind == ITEM_SAMPLE)
            deliver_sample(chrome, item, type);
        else if (item->kind == ITEM_SPAN)
            deliver_span(chrome, item, (int64_t)import->time_ns);
        else
            deliver_point(chrome, item, (int64_t)import->time_ns);
    }
    if (type && type->total && chrome->spans)
        import_note(import, "beside its samples, it has %" PRIu64 " spans, which profctl spans shows", chrome->spans);
    return 0;
}

static int chrome_read(Import *import, Error *error)
{
    SCOPED(chrome_release) Chrome chrome = {.items = {import, &chrome.document}};
    const Document *document = &chrome.document;
    int r = document_read(import, &chrome.document, error);
    if (r < 0)
        return r;
    if (!document->is_trace && !document->top.nodes.count)
        return error_set(error, -EBADMSG, "it is JSON, but has neither traceEvents nor the nodes of a V8 profile");
    if (document->is_heap_profile && !document->is_trace)
        return heap_profile_deliver(&chrome.items, error);
    items_add_events(&chrome.items);
    r = items_add_samples(&chrome.items, error);
    if (r < 0)
        return r;
    if (read_names(&chrome) < 0 || ARRAY_EXTEND(&chrome.tracks, chrome.items.tracks.count) < 0)
        return error_memory(error);
    if (document->untimed_events)
        import_note(import, "%" PRIu64 " events have no usable ts, and are left out", document->untimed_events);
    if (document->other_events)
        import_note(import,
                    "%" PRIu64
                    " events, such as instants and flows, are no spans, counters or samples, and are left out",
                    document->other_events);
    return chrome.items.all.count && !import->failure ? deliver(&chrome, error) : 0;
}

const Importer importer_chrome = {"chrome", chrome_recognises, chrome_rate_line, .is_in_logs = true,
                                  .read = chrome_read};
