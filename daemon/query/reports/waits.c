/* report waits: the time that each service lost, by why, by its own function, and who caused it. */
#include "base/clock.h"
#include "model/wait_cause.h"
#include "query/reports/report_parts.h"

#define LABEL_OF_FUNCTION "__function__"

/* A row names so many of its causes, of those that have at least this share of its time. */
#define MOST_CAUSES 3
#define LEAST_CAUSE_SHARE 0.1

/*
 * Two kinds of time count for less in the order of the rows. A thread that stands by, as a shell does for its child or
 * a logger for its pipe, waits all the time and loses nothing. And a batch job whose threads queue behind each other
 * must not hide the services that queue behind it.
 */
#define STANDING_BY_WEIGHT 0.05
#define OWN_QUEUE_WEIGHT 0.1

/* Threads' stacks also divide their time in the windows that have none, if they have at least this share of it all. */
#define LEAST_SAMPLED_SHARE 0.1

/* The time that the threads of one name have waited for one reason. */
typedef struct ThreadRow {
    RowHead head;
    uint64_t wait_ns, sampled_ns;
} ThreadRow;

typedef struct WaitRow {
    RowHead head;
    uint64_t wait_ns;
} WaitRow;

/* One of a row's causes. Its key has the row's, and what tells the causes apart. */
typedef struct CauseRow {
    RowHead head;
    uint32_t row_key;
    uint64_t wait_ns;
    uint32_t labels; /* in the profile: of its largest sample, with a blocker if any has one */
    uint64_t largest_ns;
    bool has_blocker;
} CauseRow;

typedef struct WaitSums {
    const Profile *profile;
    const StringArray *by;
    bool shows_idle;
    ReportRows threads, rows, causes;
    uint64_t idle_ns;
    Buffer text;
} WaitSums;

static void sums_release(WaitSums *sums)
{
    rows_release(&sums->threads);
    rows_release(&sums->rows);
    rows_release(&sums->causes);
    buffer_release(&sums->text);
}

/* The part of a wait that lies before a window's end has no waker. */
static bool is_standing_by(WaitReason reason, Labels labels)
{
    bool has_ended = *labels_get(labels, LABEL_WAKER);
    if (reason == REASON_NETWORK || reason == REASON_OTHER)
        return !has_ended;
    if (reason == REASON_PIPE)
        return !string_equal(labels_get(labels, LABEL_WAITED_FOR), FULL_PIPE);
    return reason == REASON_CHILD || reason == REASON_IDLE;
}

static double weight_in_order(WaitReason reason, Labels labels)
{
    if (reason == REASON_RUNQUEUE && string_equal(labels_get(labels, LABEL_BLOCKER), labels_get(labels, LABEL_SERVICE)))
        return OWN_QUEUE_WEIGHT;
    return is_standing_by(reason, labels) ? STANDING_BY_WEIGHT : 1;
}

static int add_cause(WaitSums *sums, uint32_t row_key, const TallyItem *sample)
{
    Labels labels = profile_labels(sums->profile, sample->labels);
    const char *key = wait_cause_key(labels);
    if (!*key)
        return 0;
    buffer_printf(&sums->causes.key, "%u %s", row_key, key);
    CauseRow *cause = rows_find(&sums->causes);
    if (!cause)
        return -ENOMEM;
    cause->row_key = row_key;
    cause->wait_ns += sample->value;
    cause->head.rank = (double)cause->wait_ns;

    bool has_blocker = *labels_get(labels, LABEL_BLOCKER);
    if (has_blocker > cause->has_blocker || (has_blocker == cause->has_blocker && sample->value >= cause->largest_ns)) {
        cause->labels = sample->labels;
        cause->largest_ns = sample->value;
        cause->has_blocker = has_blocker;
    }
    return 0;
}

/* It lasts until the sums' text is next used. */
static const char *function_of(WaitSums *sums, const TallyItem *sample)
{
    const Profile *profile = sums->profile;
    buffer_clear(&sums->text);
    if (sample->stack)
        profile_frame_text(profile, profile_location(profile, profile_node(profile, sample->stack)->step), 0, false,
                           &sums->text);
    return buffer_text(&sums->text);
}

static ThreadRow *find_thread(WaitSums *sums, Labels labels)
{
    rows_add_labels(&sums->threads, sums->by, labels);
    buffer_printf(&sums->threads.key, "%s\n%s\n%s\n%d", labels_get(labels, LABEL_SERVICE), labels_get(labels, "comm"),
                  labels_get(labels, "thread"), wait_reason_of(labels));
    return rows_find(&sums->threads);
}

static int add_to_thread(WaitSums *sums, const TallyItem *sample)
{
    ThreadRow *thread = find_thread(sums, profile_labels(sums->profile, sample->labels));
    if (!thread)
        return -ENOMEM;
    thread->wait_ns += sample->value;
    if (!string_equal(function_of(sums, sample), MARKER_NOT_SAMPLED))
        thread->sampled_ns += sample->value;
    return 0;
}

static uint64_t time_with_unsampled(const ThreadRow *thread, const char *function, uint64_t wait_ns)
{
    if (share_of(thread->sampled_ns, thread->wait_ns) < LEAST_SAMPLED_SHARE)
        return wait_ns;
    if (string_equal(function, MARKER_NOT_SAMPLED))
        return 0;
    return (uint64_t)((unsigned __int128)wait_ns * thread->wait_ns / thread->sampled_ns);
}

static int add_sample(WaitSums *sums, TallyItem sample)
{
    Labels labels = profile_labels(sums->profile, sample.labels);
    WaitReason reason = wait_reason_of(labels);
    if (reason == REASON_IDLE && !sums->shows_idle) {
        sums->idle_ns += sample.value;
        return 0;
    }
    const ThreadRow *thread = find_thread(sums, labels);
    if (!thread)
        return -ENOMEM;
    const char *function = function_of(sums, &sample);
    sample.value = time_with_unsampled(thread, function, sample.value);
    if (!sample.value)
        return 0;

    rows_add_labels(&sums->rows, sums->by, labels);
    labels_add(&sums->rows.key, LABEL_REASON, wait_reason_name(reason));
    labels_add(&sums->rows.key, LABEL_OF_FUNCTION, function);
    WaitRow *row = sums->text.failed ? NULL : rows_find(&sums->rows);
    if (!row)
        return -ENOMEM;
    row->wait_ns += sample.value;
    row->head.rank += (double)sample.value * weight_in_order(reason, labels);
    return add_cause(sums, row->head.key, &sample);
}

/* The largest causes of one row. */
typedef struct LeadingCauses {
    const CauseRow *causes[MOST_CAUSES];
    size_t count;
} LeadingCauses;

/* By the rows' keys. NULL without memory. */
static LeadingCauses *find_leading_causes(WaitSums *sums, Report *report)
{
    LeadingCauses *all = calloc(sums->rows.keys.count + 1, sizeof *all);
    for (size_t i = 0, count = all ? rows_choose(&sums->causes, 0, report) : 0; i < count; i++) {
        const CauseRow *cause = rows_at(&sums->causes, i);
        LeadingCauses *leading = &all[cause->row_key];
        if (leading->count < MOST_CAUSES)
            leading->causes[leading->count++] = cause;
    }
    return all;
}

static void add_row(WaitSums *sums, const WaitRow *row, const LeadingCauses *leading, Report *report)
{
    Table *table = &report->table;
    Labels labels = rows_labels(&sums->rows, &row->head);
    report_add_label_cells(table, sums->by, labels);
    table_text(table, labels_get(labels, LABEL_REASON));
    table_text(table, labels_get(labels, LABEL_OF_FUNCTION));
    table_number(table, true, (int64_t)row->wait_ns);
    table_real(table, report->collected_ns, share_of(row->wait_ns, (uint64_t)report->collected_ns));

    uint64_t named_ns = 0;
    buffer_clear(&sums->text);
    for (size_t i = 0; i < leading->count; i++) {
        const CauseRow *cause = leading->causes[i];
        if (i > 0 && share_of(cause->wait_ns, row->wait_ns) < LEAST_CAUSE_SHARE)
            break;
        buffer_printf(&sums->text, "%s", i > 0 ? ", " : "");
        wait_cause_describe(&sums->text, profile_labels(sums->profile, cause->labels));
        named_ns += cause->wait_ns;
    }
    table->failed |= sums->text.failed;
    table_text(table, buffer_text(&sums->text));
    table_real(table, named_ns, share_of(named_ns, row->wait_ns));
}

static int fill_table(WaitSums *sums, size_t limit, Report *report)
{
    static const Column columns[] = {
        {LABEL_REASON, .kind = COLUMN_TEXT}, {"function", .kind = COLUMN_TEXT}, {"wait", .kind = COLUMN_DURATION},
        {"threads", .kind = COLUMN_REAL},    {"cause", .kind = COLUMN_TEXT},    {"cause_share", COLUMN_SHARE, "SHARE"},
    };
    AUTO(free) LeadingCauses *leading = find_leading_causes(sums, report);
    if (!leading)
        return -ENOMEM;
    report_add_label_columns(&report->table, sums->by);
    table_add_columns(&report->table, columns, COUNT_OF(columns));
    for (size_t i = 0, count = rows_choose(&sums->rows, limit, report); i < count; i++) {
        const WaitRow *row = rows_at(&sums->rows, i);
        add_row(sums, row, &leading[row->head.key], report);
    }
    if (sums->idle_ns)
        report_add_note(report, "threads also waited %s for work, which --idle shows",
                        duration_format((int64_t)sums->idle_ns).text);
    return 0;
}

/* A selector that goes by the reason has asked for whatever it selects. */
static int selects_reasons(const char *text, Error *error)
{
    SCOPED(selector_release) Selector selector = {0};
    int r = selector_parse(text, &selector, error);
    if (r < 0)
        return r;
    ARRAY_EACH(matcher, &selector.matchers)
        if (string_equal(matcher->label, LABEL_REASON))
            return true;
    return false;
}

/* The reason and the cause are columns anyway. */
static int choose_labels(const StringArray *asked, StringArray *by)
{
    ARRAY_EACH(name, asked)
        if (!string_equal(*name, LABEL_REASON) && !string_equal(*name, "cause") && strings_push(by, *name) < 0)
            return -ENOMEM;
    return 0;
}

static int run(const ReportRequest *request, const StringArray *asked, PreopenedStore *store, Report *report,
               Error *error)
{
    const ProfileType types[] = {profile_type_offcpu, profile_type_runqueue};
    SCOPED(strings_release) StringArray by = {0};
    if (choose_labels(asked, &by) < 0)
        return error_memory(error);
    int is_selected = selects_reasons(request->selection.selector, error);
    if (is_selected < 0)
        return is_selected;

    AUTO(profile_free) Profile *profile = NULL;
    Query query = {.selection = request->selection,
                   .group_by = by.items,
                   .group_by_count = by.count,
                   .type = types,
                   .more_types = COUNT_OF(types) - 1,
                   .keeps_all_labels = true,
                   .is_for_table = true};
    int r = query_run(&query, store, &profile, error);
    if (r < 0)
        return r;
    report->range = profile->range;
    report->collected_ns = profile->collected_ns;
    report->quality = EXCHANGE(profile->quality, (Quality){0});

    SCOPED(sums_release)
    WaitSums sums = {profile,
                     &by,
                     request->with_idle || is_selected,
                     .threads.size = sizeof(ThreadRow),
                     .rows.size = sizeof(WaitRow),
                     .causes.size = sizeof(CauseRow)};
    ARRAY_EACH(sample, &profile->samples)
        if (add_to_thread(&sums, sample) < 0)
            return error_memory(error);
    ARRAY_EACH(sample, &profile->samples)
        if (add_sample(&sums, *sample) < 0)
            return error_memory(error);
    return fill_table(&sums, request->limit, report) < 0 ? error_memory(error) : 0;
}

const ReportKind report_waits = {.default_by = {LABEL_SERVICE}, .run = run};
