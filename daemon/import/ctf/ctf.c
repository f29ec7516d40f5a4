#include "import/ctf/ctf.h"

#include <inttypes.h>

#include "import/ctf/babeltrace.h"
#include "import/ctf/packets.h"
#include "import/ctf/stream.h"
#include "import/ctf/stream_merge.h"
#include "import/notes.h"

#define METADATA "metadata"

/* The streams share this much memory for reading, within these bounds for each. */
#define BUFFERS_BYTES (32 * MIB)
#define LEAST_BUFFER_BYTES (4 * KIB)
#define MOST_BUFFER_BYTES (128 * KIB)

/* A rotation reaches all of a session's streams within this time. One that ends earlier has ended for good. */
#define ROTATION_NS NS_PER_S

#define HINT                                                                                                           \
    "record with: lttng enable-event -u 'ros2:*,lttng_ust_libc:*' and lttng add-context -u -t vpid -t vtid -t "        \
    "procname; allocator events also need LD_PRELOAD=liblttng-ust-libc-wrapper.so"

typedef struct CtfImport {
    const CtfOptions *options;
    TraceImport trace_import;
    StreamMerge stream_merge;
    size_t traces, idle_traces;
    ARRAY(int64_t) ends_ns; /* of the latest chunk's streams */
    int64_t latest_end_ns;
} CtfImport;

static void importing_release(CtfImport *importing)
{
    stream_merge_release(&importing->stream_merge);
    array_release(&importing->ends_ns);
    packets_forget(&importing->trace_import);
    tracees_release(&importing->trace_import.tracees);
    strings_release(&importing->trace_import.notes);
}

static int read_metadata(CtfImport *importing, const char *path, CtfMetadata *metadata, Error *error)
{
    TraceFiles *files = &importing->trace_import.files;
    SCOPED(buffer_release) Buffer text = {0};
    TraceFile file = {.path = (char *)path};
    ssize_t size = trace_files_open(files, &file, error);
    if (size == 0 && file.size > CTF_MAX_METADATA_BYTES)
        size = error_set(error, -EFBIG, "%s is larger than %" PRIu64 " MiB", path, CTF_MAX_METADATA_BYTES / MIB);
    else if (size == 0)
        size = buffer_extend(&text, file.size) ? trace_files_read(files, &file, 0, text.bytes, text.size, error)
                                               : error_memory(error);
    trace_files_close(files, &file);
    if (size < 0)
        return (int)size;
    buffer_truncate(&text, (size_t)size);
    int r = ctf_metadata_read(&text, metadata, error);
    return r == 0 || r == -ENOTSUP || r == -ENODATA
               ? r
               : error_set(error, r, "%s is not readable as CTF: %s", path, error->message);
}

static int add_reader(CtfImport *importing, StreamReader *reader, int64_t end_ns, Error *error)
{
    return stream_merge_add(&importing->stream_merge, reader) < 0 ||
                   (end_ns && ARRAY_PUSH(&importing->ends_ns, end_ns) < 0)
               ? error_memory(error)
               : 0;
}

static int add_streams(CtfImport *importing, Trace *trace, const StringArray *paths, Error *error)
{
    for (size_t i = 1; i < paths->count; i++) {
        StreamReader *reader;
        int r = stream_open(&importing->trace_import, trace, paths->items[i], &reader);
        if (r < 0 || (r > 0 && (r = add_reader(importing, reader,
                                               importing->options->follows ? stream_end_ns(reader) : 0, error))))
            return r;
    }
    return 0;
}

/* The first path is that of its metadata. */
static int add_trace(CtfImport *importing, const StringArray *paths, Error *error)
{
    TraceImport *trace_import = &importing->trace_import;
    const char *path = paths->items[0];
    AUTO(trace_unref) Trace *trace = calloc(1, sizeof *trace);
    if (!trace)
        return error_memory(error);
    trace->references = 1;
    trace->path = strndup(path, (size_t)(path_base(path) - path));
    if (!trace->path)
        return error_memory(error);
    const CtfMetadata *metadata = &trace->metadata;
    Error reason = {""};
    int r = read_metadata(importing, path, &trace->metadata, &reason);
    if (r < 0 && r != -ENOTSUP && r != -ENODATA)
        return error_set(error, r, "%s", reason.message);

    importing->traces++;
    if (r == -ENODATA) {
        trace_import_lose(trace_import, SOURCE_BIT(SOURCE_ROS2) | SOURCE_BIT(SOURCE_HEAP), LOSS_DAMAGED_PACKETS,
                          paths->count - 1);
        notes_add(&trace_import->notes, "%.300s is empty, so its trace is left out", path);
        return 0;
    }
    importing->idle_traces += !metadata->has_meaning;
    if (metadata->is_cut_off)
        notes_add(&trace_import->notes,
                  "%.300s is cut off; a packet is read up to its first event that is not declared", path);
    if (metadata->unusual)
        notes_add(&trace_import->notes, "the event %s lacks one of its usual fields, and is left out",
                  metadata->unusual->event);
    if (!metadata->has_meaning)
        return 0;
    trace->origin = (TraceOrigin){&metadata->identity, .sources = metadata->sources};
    if (tracees_add_origin(&trace_import->tracees, &trace->origin, path) < 0)
        return error_memory(error);
    if (r == 0 && !importing->options->wants_babeltrace)
        return add_streams(importing, trace, paths, error);

    StreamReader *reader;
    if (r < 0)
        notes_add(&trace_import->notes, "Babeltrace read a trace, which is slower, because %s", reason.message);
    r = babeltrace_open(trace_import, trace, paths, reason.message, &reader);
    return r <= 0 ? r : add_reader(importing, reader, 0, error);
}

static int add_listed(CtfImport *importing, const Buffer *listing, Error *error)
{
    SCOPED(array_release) StringArray paths = {0};
    int r = 0;
    for (size_t at = 0; r == 0 && at < listing->size; at += strlen((char *)listing->bytes + at) + 1) {
        char *path = (char *)listing->bytes + at;
        if (paths.count && string_equal(path_base(path), METADATA)) {
            r = add_trace(importing, &paths, error);
            paths.count = 0;
        }
        if (r == 0 && ARRAY_PUSH(&paths, path) < 0)
            r = error_memory(error);
    }
    if (r == 0 && paths.count)
        r = add_trace(importing, &paths, error);
    importing->trace_import.buffer_bytes =
        MINIMUM(MAXIMUM(BUFFERS_BYTES / (importing->stream_merge.count + 1), LEAST_BUFFER_BYTES), MOST_BUFFER_BYTES);
    return r;
}

/* Streams are rotated one by one, so the next chunk may have events from before this one's last. */
static int64_t complete_until_ns(CtfImport *importing)
{
    int64_t before_ns = importing->latest_end_ns, until_ns = INT64_MAX;
    ARRAY_EACH(end_ns, &importing->ends_ns)
        importing->latest_end_ns = MAXIMUM(importing->latest_end_ns, *end_ns);
    ARRAY_EACH(end_ns, &importing->ends_ns)
        if (importing->latest_end_ns - *end_ns < ROTATION_NS)
            until_ns = MINIMUM(until_ns, *end_ns);
    importing->ends_ns.count = 0;
    return MAXIMUM(until_ns, before_ns);
}

static int read_all(CtfImport *importing, Error *error)
{
    TraceSink *trace_sink = &importing->trace_import.tracees.trace_sink;
    SCOPED(buffer_release) Buffer listing = {0};
    int r = 0;
    while (r == 0 && !trace_sink->failure) {
        if (importing->options->follows)
            trace_sink_pause(trace_sink);
        r = trace_files_list(&importing->trace_import.files, &listing, error);
        if (r <= 0)
            break;
        r = add_listed(importing, &listing, error);
        if (r == 0 && importing->options->follows)
            r = stream_merge_run(&importing->stream_merge, complete_until_ns(importing), &trace_sink->failure);
    }
    if (r != 0)
        return r;
    return stream_merge_run(&importing->stream_merge, INT64_MAX, &trace_sink->failure);
}

static uint64_t sum_of(const uint64_t *counts, size_t count)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += counts[i];
    return sum;
}

static void count_in(Buffer *text, const char *separator, uint64_t count, const char *noun, const char *rest)
{
    buffer_printf(text, "%s%" PRIu64 " %s%s%s", separator, count, noun, count == 1 ? "" : "s", rest);
}

static uint64_t left_out(const TraceSink *trace_sink)
{
    return trace_sink->lost_in_all[LOSS_PAST_LIMIT] + trace_sink->lost_in_all[LOSS_NO_MEMORY];
}

static bool has_spans(const TraceSink *trace_sink)
{
    return sum_of(trace_sink->span_counts, COUNT_OF(trace_sink->span_counts));
}

static bool has_heaps(const TraceSink *trace_sink)
{
    return sum_of(trace_sink->change_counts, COUNT_OF(trace_sink->change_counts));
}

static void summarise(const TraceImport *trace_import, Buffer *text)
{
    const TraceSink *trace_sink = &trace_import->tracees.trace_sink;
    count_in(text, "", trace_import->events, "event", "");
    buffer_printf(text, ", %" PRIu64 " lost",
                  trace_import->discarded_events + left_out(trace_sink) + trace_sink->lost_in_all[LOSS_INVALID]);
    if (trace_import->lost_packets)
        count_in(text, ", ", trace_import->lost_packets, "packet", " missing");
    if (trace_import->damaged_packets)
        count_in(text, ", ", trace_import->damaged_packets, "packet", " cut off or damaged");
    if (has_spans(trace_sink)) {
        count_in(text, "; ", trace_sink->span_counts[SPAN_WHOLE], "call", " of callbacks");
        count_in(text, ", ", trace_sink->span_counts[SPAN_NO_END], "start", " without an end");
        count_in(text, ", ", trace_sink->span_counts[SPAN_NO_START], "end", " without a start");
    }
    if (has_heaps(trace_sink)) {
        count_in(text, "; ", sum_of(trace_sink->change_counts, HEAP_RELEASE), "allocation", "");
        count_in(text, ", ", trace_sink->change_counts[HEAP_UNKNOWN_RELEASE], "unknown free", "");
    }
}

static void add_notes(CtfImport *importing)
{
    TraceImport *trace_import = &importing->trace_import;
    StringArray *notes = &trace_import->notes;
    const TraceSink *trace_sink = &trace_import->tracees.trace_sink;
    if (trace_import->discarded_events || trace_import->lost_packets || trace_import->damaged_packets)
        notes_add(notes, "events are missing, so durations across a gap may be wrong%s%s",
                  has_heaps(trace_sink) ? ", and freed blocks may count as live" : "",
                  trace_import->discarded_events || trace_import->lost_packets
                      ? "; larger buffers avoid that: lttng enable-channel --subbuf-size"
                      : "");
    if (left_out(trace_sink))
        notes_add(notes, "%" PRIu64 " events are left out, past the limits on processes, callbacks or live blocks",
                  left_out(trace_sink));
    if (trace_sink->lost_in_all[LOSS_INVALID])
        notes_add(notes, "%" PRIu64 " events are left out, since their sizes or durations cannot be true",
                  trace_sink->lost_in_all[LOSS_INVALID]);
    if (trace_import->tracees.late_events)
        notes_add(notes, "%" PRIu64 " events are out of order, and got the time of the one before",
                  trace_import->tracees.late_events);
    if (trace_import->repeated_packets)
        notes_add(notes, "%" PRIu64 " packets are there twice, as in overlapping snapshots, and count once",
                  trace_import->repeated_packets);
    if (importing->idle_traces)
        notes_add(notes, "%zu of the %zu traces have no callback or allocator events, and are left out",
                  importing->idle_traces, importing->traces);
}

static int explain_emptiness(const CtfImport *importing, Error *error)
{
    const StringArray *notes = &importing->trace_import.notes;
    if (!importing->traces && importing->options->follows)
        return error_set(error, -ENODATA,
                         "no chunk was archived in it; name the folder of a session that rotates, as after: lttng "
                         "enable-rotation --timer 1s");
    if (!importing->traces)
        return error_set(error, -ENODATA,
                         "it is a folder without a trace, since no file in it is called " METADATA "; " HINT
                         ". If perf made it, record again without --threads and --kcore");
    return error_set(error, -ENODATA,
                     "it has no ros2:callback_start, ros2:callback_end or lttng_ust_libc events%s%.300s%s; " HINT,
                     notes->count ? " (" : "", notes->count ? notes->items[0] : "", notes->count ? ")" : "");
}

int ctf_import(const CtfOptions *options, Error *error)
{
    SCOPED(importing_release)
    CtfImport importing = {options, .trace_import = {.files.opener = options->opener, .error = error}};
    TraceImport *trace_import = &importing.trace_import;
    TraceSink *trace_sink = &trace_import->tracees.trace_sink;
    tracees_init(&trace_import->tracees, options->output_fd, &trace_import->notes);
    int r = read_all(&importing, error);
    if (r < 0)
        return r;
    tracees_finish(&trace_import->tracees);
    if (!trace_sink->failure && !has_spans(trace_sink) && !has_heaps(trace_sink))
        return explain_emptiness(&importing, error);

    SCOPED(buffer_release) Buffer summary = {0};
    summarise(trace_import, &summary);
    add_notes(&importing);
    trace_sink_finish(trace_sink, buffer_text(&summary), &trace_import->notes);
    if (trace_sink->failure == -ENOMEM)
        return error_memory(error);
    if (trace_sink->failure)
        return error_set(error, -EIO, "the result cannot be written: %s", strerror(-trace_sink->failure));
    return 0;
}
