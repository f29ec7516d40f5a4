#include "import/ctf/babeltrace.h"

#include <babeltrace2/babeltrace.h>
#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>

#include "base/io.h"
#include "import/ctf/file_view.h"

#define REPORT_EVENTS 100000

/* What an event's class means. */
typedef struct Kind {
    const bt_event_class *event_class;
    const TraceEventMeaning *meaning;
} Kind;

/* A graph of a source, a muxer and a sink that hands over one batch of messages at a time. */
typedef struct BabeltraceGraph {
    StreamReader reader;
    TraceImport *trace_import;
    Trace *trace;
    StringArray paths;
    char *reason;
    bt_graph *graph;
    ARRAY(const bt_message *) messages;
    size_t next;
    Map kinds;
} BabeltraceGraph;

static const bt_component_class_source *source_class;
static const bt_component_class_filter *muxer_class;

/* The library aborts on some malformed traces. This is the one that it is working on, if any. */
static const BabeltraceGraph *volatile running;
static int status_at_crash;

static void on_crash(int number)
{
    const char *parts[] = {running ? "Babeltrace crashed on " : "the worker died of SIG",
                           running ? running->paths.items[0] : sigabbrev_np(number),
                           running ? " or its streams, which are probably damaged" : ""};
    lseek(STDERR_FILENO, 0, SEEK_SET);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        io_write_all(STDERR_FILENO, parts[i], strlen(parts[i]) + (i == COUNT_OF(parts) - 1));
    _exit(status_at_crash);
}

/* A search by name would load all the others too. */
static const bt_plugin *load_plugin(const char *name)
{
    Dl_info library;
    char path[PATH_MAX] = "";
    const bt_plugin_set *set = NULL;
    const bt_plugin *plugin = NULL;
    if (dladdr(bt_value_null, &library))
        snprintf(path, sizeof path, "%.*sbabeltrace2/plugins/babeltrace-plugin-%s.so",
                 (int)(path_base(library.dli_fname) - library.dli_fname), library.dli_fname, name);
    if (access(path, R_OK) == 0 &&
        bt_plugin_find_all_from_file(path, BT_FALSE, &set) == BT_PLUGIN_FIND_ALL_FROM_FILE_STATUS_OK)
        return bt_plugin_set_borrow_plugin_by_index_const(set, 0);
    bt_current_thread_clear_error();
    bt_plugin_find(name, BT_FALSE, BT_FALSE, BT_TRUE, BT_TRUE, BT_FALSE, &plugin);
    bt_current_thread_clear_error();
    return plugin;
}

int babeltrace_prepare(int crash_status)
{
    static char stack[64 * KIB];
    bt_logging_set_global_level(BT_LOGGING_LEVEL_NONE);
    const bt_plugin *ctf = load_plugin("ctf"), *utils = load_plugin("utils");
    source_class = ctf ? bt_plugin_borrow_source_component_class_by_name_const(ctf, "fs") : NULL;
    muxer_class = utils ? bt_plugin_borrow_filter_component_class_by_name_const(utils, "muxer") : NULL;
    status_at_crash = crash_status;
    if (sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) < 0)
        return -errno;
    const int crashes[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
    for (size_t i = 0; i < COUNT_OF(crashes); i++)
        if (sigaction(crashes[i], &(struct sigaction){.sa_handler = on_crash, .sa_flags = SA_ONSTACK}, NULL) < 0)
            return -errno;
    return file_view_prepare();
}

static void enter(const BabeltraceGraph *graph)
{
    running = graph;
    file_view_show(graph ? graph->trace_import->files.opener : NULL, graph ? &graph->paths : NULL);
}

static void graph_free(StreamReader *reader)
{
    BabeltraceGraph *graph = CONTAINER_OF(reader, BabeltraceGraph, reader);
    enter(graph->paths.count ? graph : NULL);
    for (size_t i = graph->next; i < graph->messages.count; i++)
        bt_message_put_ref(graph->messages.items[i]);
    bt_graph_put_ref(graph->graph);
    enter(NULL);
    MAP_EACH(Kind, kind, &graph->kinds)
        free(kind);
    map_release(&graph->kinds);
    array_release(&graph->messages);
    strings_release(&graph->paths);
    trace_unref(graph->trace);
    free(graph->reason);
    free(graph);
}

static int fail(const BabeltraceGraph *graph, const char *otherwise)
{
    const bt_error *causes = bt_current_thread_take_error();
    const char *cause = causes && bt_error_get_cause_count(causes)
                            ? bt_error_cause_get_message(bt_error_borrow_cause_by_index(causes, 0))
                            : otherwise;
    int r =
        error_set(graph->trace_import->error, -EIO, "Babeltrace %u.%u cannot read %.200s or its streams (%.250s)%s%s",
                  bt_version_get_major(), bt_version_get_minor(), graph->paths.items[0], cause,
                  *graph->reason ? ", and neither can profd, because " : "", graph->reason);
    if (causes)
        bt_error_release(causes);
    return r;
}

static bt_graph_simple_sink_component_consume_func_status consume(bt_message_iterator *iterator, void *context)
{
    BabeltraceGraph *graph = context;
    bt_message_array_const messages;
    uint64_t count;
    switch (bt_message_iterator_next(iterator, &messages, &count)) {
    case BT_MESSAGE_ITERATOR_NEXT_STATUS_OK:
        if (ARRAY_APPEND(&graph->messages, (&(__typeof__(graph->messages)){messages, count, 0})) < 0)
            return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_MEMORY_ERROR;
        return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_OK;
    case BT_MESSAGE_ITERATOR_NEXT_STATUS_END:
        return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_END;
    default:
        return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_ERROR;
    }
}

static bool build(BabeltraceGraph *graph)
{
    const bt_component_source *source = NULL;
    const bt_component_filter *muxer = NULL;
    const bt_component_sink *sink = NULL;
    bt_value *parameters = bt_value_map_create(), *inputs = NULL;
    graph->graph = bt_graph_create(graph->trace->metadata.is_ctf_2 ? bt_get_maximal_mip_version() : 0);
    bool is_built =
        graph->graph && parameters && !bt_value_map_insert_empty_array_entry(parameters, "inputs", &inputs) &&
        !bt_value_array_append_string_element(inputs, FILE_VIEW_PATH) &&
        !bt_graph_add_source_component(graph->graph, source_class, "in", parameters, BT_LOGGING_LEVEL_NONE, &source) &&
        !bt_graph_add_filter_component(graph->graph, muxer_class, "mux", NULL, BT_LOGGING_LEVEL_NONE, &muxer) &&
        !bt_graph_add_simple_sink_component(graph->graph, "out", NULL, consume, NULL, graph, &sink);
    bt_value_put_ref(parameters);
    for (uint64_t i = 0; is_built && i < bt_component_source_get_output_port_count(source); i++)
        is_built =
            !bt_graph_connect_ports(graph->graph, bt_component_source_borrow_output_port_by_index_const(source, i),
                                    bt_component_filter_borrow_input_port_by_index_const(muxer, i), NULL);
    return is_built &&
           !bt_graph_connect_ports(graph->graph, bt_component_filter_borrow_output_port_by_index_const(muxer, 0),
                                   bt_component_sink_borrow_input_port_by_index_const(sink, 0), NULL);
}

static bool read_field(const bt_field *value, Field field, FieldValues *values)
{
    bt_field_class_type type = bt_field_get_class_type(value);
    if (FIELD_BIT(field) & FIELDS_OF_TEXT) {
        if (type != BT_FIELD_CLASS_TYPE_STRING)
            return false;
        FIELD_TEXT(values, field) = (FieldText){bt_field_string_get_value(value), bt_field_string_get_length(value)};
    } else if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_UNSIGNED_INTEGER))
        values->numbers[field] = bt_field_integer_unsigned_get_value(value);
    else if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER))
        values->numbers[field] = (uint64_t)bt_field_integer_signed_get_value(value);
    else
        return false;
    return true;
}

/* Returns those that were found. */
static FieldSet read_fields(const bt_field *scope, FieldSet wanted, FieldValues *values)
{
    FieldSet found = 0;
    for (; scope && wanted; wanted &= wanted - 1) {
        Field field = (Field)__builtin_ctzll(wanted);
        const bt_field *value = bt_field_structure_borrow_member_field_by_name_const(scope, field_name(field));
        found |= value && read_field(value, field, values) ? FIELD_BIT(field) : 0;
    }
    return found;
}

static const TraceEventMeaning *meaning_of(BabeltraceGraph *graph, const bt_event_class *event_class)
{
    const Kind *known = map_get(&graph->kinds, &event_class);
    if (known)
        return known->meaning;
    const TraceEventMeaning *meaning = meaning_find(bt_event_class_get_name(event_class) ?: "");
    Kind *kind = malloc(sizeof *kind);
    if (kind && (*kind = (Kind){event_class, meaning}, map_put(&graph->kinds, kind)) < 0)
        free(kind);
    return meaning;
}

static void take_event(BabeltraceGraph *graph, const bt_event *read)
{
    TraceImport *trace_import = graph->trace_import;
    TraceEvent *event = &trace_import->event;
    if (++trace_import->events % REPORT_EVENTS == 0)
        trace_import->files.opener->report(0, trace_import->events);
    event->meaning = meaning_of(graph, bt_event_borrow_class_const(read));
    if (!event->meaning)
        return;
    FieldSet needed = meaning_fields(event->meaning);
    event->values = (FieldValues){0};
    event->time_ns = graph->reader.time_ns;
    event->origin = &graph->trace->origin;
    event->contexts =
        read_fields(bt_event_borrow_common_context_field_const(read), FIELDS_OF_CONTEXT, &event->values) |
        read_fields(bt_event_borrow_specific_context_field_const(read), FIELDS_OF_CONTEXT, &event->values);
    if (read_fields(bt_event_borrow_payload_field_const(read), needed, &event->values) == needed)
        tracees_take(&trace_import->tracees, event);
}

static SourceSet sources_of(BabeltraceGraph *graph, const bt_stream *stream)
{
    const bt_stream_class *stream_class = bt_stream_borrow_class_const(stream);
    SourceSet sources = 0;
    for (uint64_t i = 0; i < bt_stream_class_get_event_class_count(stream_class); i++) {
        const TraceEventMeaning *meaning =
            meaning_of(graph, bt_stream_class_borrow_event_class_by_index_const(stream_class, i));
        sources |= meaning ? meaning_source(meaning) : 0;
    }
    return sources;
}

static void read_environment(const bt_trace *trace, const char *name, char *text, size_t capacity)
{
    const bt_value *value = bt_trace_borrow_environment_entry_value_by_name_const(trace, name);
    if (value && bt_value_is_string(value))
        snprintf(text, capacity, "%s", bt_value_string_get(value));
    else if (value && bt_value_is_signed_integer(value))
        snprintf(text, capacity, "%lld", (long long)bt_value_integer_signed_get(value));
}

/* What metadata.c cannot tell of CTF 2. */
static int begin_stream(BabeltraceGraph *graph, const bt_stream *stream)
{
    Trace *trace = graph->trace;
    TraceIdentity *identity = &trace->metadata.identity;
    const bt_trace *read = bt_stream_borrow_trace_const(stream);
    char pid[24] = "";
    read_environment(read, "hostname", identity->host, sizeof identity->host);
    read_environment(read, "procname", identity->procname, sizeof identity->procname);
    read_environment(read, "vpid", pid, sizeof pid);
    identity->pid = (uint32_t)strtoul(pid, NULL, 10);
    trace->origin.sources |= sources_of(graph, stream);
    return tracees_add_origin(&graph->trace_import->tracees, &trace->origin, graph->paths.items[0]) < 0
               ? error_memory(graph->trace_import->error)
               : 0;
}

/* Where it gives no count, something may have been lost before the trace began. */
static int take_message(BabeltraceGraph *graph, const bt_message *message)
{
    uint64_t count = 0;
    switch (bt_message_get_type(message)) {
    case BT_MESSAGE_TYPE_EVENT:
        take_event(graph, bt_message_event_borrow_event_const(message));
        return 0;
    case BT_MESSAGE_TYPE_STREAM_BEGINNING:
        return begin_stream(graph, bt_message_stream_beginning_borrow_stream_const(message));
    case BT_MESSAGE_TYPE_DISCARDED_EVENTS:
        if (bt_message_discarded_events_get_count(message, &count) == BT_PROPERTY_AVAILABILITY_AVAILABLE)
            trace_import_lose(graph->trace_import,
                              sources_of(graph, bt_message_discarded_events_borrow_stream_const(message)),
                              LOSS_DISCARDED, count);
        return 0;
    case BT_MESSAGE_TYPE_DISCARDED_PACKETS:
        if (bt_message_discarded_packets_get_count(message, &count) == BT_PROPERTY_AVAILABILITY_AVAILABLE)
            trace_import_lose(graph->trace_import,
                              sources_of(graph, bt_message_discarded_packets_borrow_stream_const(message)),
                              LOSS_MISSING_PACKETS, count);
        return 0;
    default:
        return 0;
    }
}

static int date_message(BabeltraceGraph *graph, const bt_message *message)
{
    int64_t time_ns = 0;
    if (bt_message_get_type(message) != BT_MESSAGE_TYPE_EVENT)
        return 0;
    if (!bt_message_event_borrow_stream_class_default_clock_class_const(message))
        return fail(graph, "its events have no times");
    if (bt_clock_snapshot_get_ns_from_origin(bt_message_event_borrow_default_clock_snapshot_const(message), &time_ns) ||
        (uint64_t)time_ns >= TRACE_SINK_MAX_TIME_NS - NS_PER_DAY)
        return fail(graph, "an event's time is out of range");
    graph->reader.time_ns = time_ns;
    return 0;
}

static int deliver(BabeltraceGraph *graph, int64_t until_ns)
{
    while (!graph->trace_import->tracees.trace_sink.failure) {
        if (graph->next == graph->messages.count) {
            graph->next = graph->messages.count = 0;
            bt_graph_run_once_status status = bt_graph_run_once(graph->graph);
            if (status != BT_GRAPH_RUN_ONCE_STATUS_OK)
                return status == BT_GRAPH_RUN_ONCE_STATUS_END ? 0 : fail(graph, "it gives no cause");
            continue;
        }
        const bt_message *message = graph->messages.items[graph->next];
        int r = date_message(graph, message);
        if (r < 0)
            return r;
        if (graph->reader.time_ns > until_ns)
            return 1;
        r = take_message(graph, message);
        if (r < 0)
            return r;
        bt_message_put_ref(graph->messages.items[graph->next++]);
    }
    return 1;
}

static int graph_run(StreamReader *reader, int64_t until_ns)
{
    BabeltraceGraph *graph = CONTAINER_OF(reader, BabeltraceGraph, reader);
    enter(graph);
    int r = graph->graph || build(graph) ? deliver(graph, until_ns) : fail(graph, "it gives no cause");
    int view_result = file_view_check(graph->trace_import->error);
    enter(NULL);
    return view_result < 0 ? view_result : r;
}

int babeltrace_open(TraceImport *trace_import, Trace *trace, const StringArray *paths, const char *reason,
                    StreamReader **ret)
{
    if (!source_class || !muxer_class)
        return error_set(trace_import->error, -ENOENT,
                         "%.200s needs Babeltrace's plug-ins ctf and utils%s%s; install libbabeltrace2-0",
                         paths->items[0], *reason ? ", because " : "", reason);
    if (paths->count == 1)
        return 0;
    BabeltraceGraph *graph = malloc(sizeof *graph);
    if (!graph)
        return error_memory(trace_import->error);
    *graph = (BabeltraceGraph){
        {0, graph_run, graph_free}, trace_import, trace, .reason = strdup(reason), .kinds = MAP_KEYED_BY(void *)};
    trace->references++;
    int r = graph->reason ? 0 : -ENOMEM;
    ARRAY_EACH(path, paths)
        if (r == 0)
            r = strings_push(&graph->paths, *path);
    r = r < 0 ? error_memory(trace_import->error) : graph_run(&graph->reader, -1);
    if (r > 0)
        *ret = &graph->reader;
    else
        graph_free(&graph->reader);
    return r;
}
