#include "export/ros2_csv.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/clock.h"
#include "export/escape.h"

#define ALLOCATOR(name)                                                                                                \
    {                                                                                                                  \
        name ",", sizeof(name)                                                                                         \
    }

static const struct {
    char name[16]; /* with its comma */
    size_t length;
} allocators[HEAP_RELEASE] = {
    [HEAP_MALLOC] = ALLOCATOR("malloc"),
    [HEAP_CALLOC] = ALLOCATOR("calloc"),
    [HEAP_REALLOC] = ALLOCATOR("realloc"),
    [HEAP_MEMALIGN] = ALLOCATOR("memalign"),
    [HEAP_POSIX_MEMALIGN] = ALLOCATOR("posix_memalign"),
    [HEAP_ALIGNED_ALLOC] = ALLOCATOR("aligned_alloc"),
    [HEAP_VALLOC] = ALLOCATOR("valloc"),
    [HEAP_NEW] = ALLOCATOR("new"),
};

/* A function or a mark has none, and gets 0. */
static uint64_t address_of(Labels labels)
{
    return strtoull(labels_get(labels, LABEL_SPAN_ADDRESS), NULL, 16);
}

static const char *symbol_of(Labels labels)
{
    const char *symbol = labels_get(labels, LABEL_SPAN_SYMBOL);
    return *symbol ? symbol : labels_get(labels, LABEL_SPAN_NAME);
}

static int take_name(Interner *taken, Ros2FileName *name)
{
    Ros2FileName folded = {""};
    uint32_t id;
    for (size_t i = 0; name->text[i]; i++) {
        char *letter = &name->text[i];
        if (!isascii(*letter) || !(isalnum(*letter) || *letter == '.' || *letter == '-'))
            *letter = '_';
        folded.text[i] = (char)tolower(*letter);
    }
    return interner_add_string(taken, folded.text, &id);
}

/* The first to want a name has it. Later ones add their pid, and then a number that no other has. */
static int name_file(Interner *taken, const char *start, Labels labels, Ros2FileName *ret)
{
    const char *comm = labels_get(labels, "comm"), *pid = labels_get(labels, LABEL_PID);
    int r = 0;
    for (uint32_t attempt = 0; r == 0; attempt++) {
        char ending[48] = "";
        if (attempt == 1)
            snprintf(ending, sizeof ending, "_%.20s", pid);
        else if (attempt > 1)
            snprintf(ending, sizeof ending, "_%.20s_%" PRIu32, pid, taken->count + attempt - 1);
        snprintf(ret->text, sizeof ret->text, "%.32s_%.64s%s.csv", start, comm, ending);
        r = take_name(taken, ret);
    }
    return MINIMUM(r, 0);
}

int ros2_name_callback_file(Interner *taken, Labels labels, Ros2FileName *ret)
{
    char start[32];
    snprintf(start, sizeof start, "callback_%" PRIu64, address_of(labels));
    return name_file(taken, start, labels, ret);
}

int ros2_name_heap_file(Interner *taken, Labels labels, Ros2FileName *ret)
{
    return name_file(taken, "mem", labels, ret);
}

/* A negative argument of a template, as in f<int, -1>, starts no formula. */
static bool starts_formula_or_quote(const char *field)
{
    field += strspn(field, " ");
    const char *after_number = field + (*field == '-');
    after_number += strspn(after_number, "0123456789l");
    if (after_number > field + 1 && *after_number && strchr(",>", *after_number))
        return false;
    return *field && strchr("=+-@\"", *field);
}

/* Readers take these lines as they are, so one is quoted only if a spreadsheet would otherwise run a part of it. */
static void write_bare_line(FILE *out, const char *text)
{
    bool is_plain = !starts_formula_or_quote(text);
    for (const char *at = strpbrk(text, ",;"); at; at = strpbrk(at + 1, ",;"))
        is_plain &= !starts_formula_or_quote(at + 1);
    if (is_plain)
        fputs(text, out);
    else
        write_quoted_csv_field(out, text);
    putc('\n', out);
}

void ros2_write_calls_heading(FILE *out, Labels labels)
{
    write_bare_line(out, symbol_of(labels));
    write_bare_line(out, labels_get(labels, "comm"));
    fputs("time,duration\n", out);
}

void ros2_write_callback(FILE *out, Labels labels, const SpanSums *sums, const char *file)
{
    write_quoted_csv_field(out, symbol_of(labels));
    putc(',', out);
    write_csv_field(out, labels_get(labels, "comm"));
    fprintf(out, ",%" PRIu64 ",%" PRIu64 ",%s,%g\n", address_of(labels), sums->count, file,
            (double)sums->sum_ns / (double)sums->count / NS_PER_S);
}

void ros2_write_heap(FILE *out, Labels labels, const HeapSums *sums, unsigned __int128 lifetimes_ns, const char *file)
{
    uint64_t allocations = heap_allocation_count(sums);
    fprintf(out, "%s,", file);
    write_csv_field(out, labels_get(labels, LABEL_PID));
    putc(',', out);
    write_csv_field(out, labels_get(labels, "comm"));
    if (allocations)
        fprintf(out, ",%" PRIu64 ",%" PRIu64, (uint64_t)(lifetimes_ns / allocations),
                sums->allocated_bytes / allocations);
    else
        fputs(",,", out);
    fprintf(out, ",%" PRIu64 ",%" PRId64 "\n", allocations, heap_peak_bytes(sums));
}

__attribute__((flatten)) char *ros2_put_allocations(char *at, const HeapChange *allocations, size_t count)
{
    DecimalRun times = {0};
    for (const HeapChange *row = allocations; row < allocations + count; row++) {
        memcpy(at, allocators[row->kind].name, sizeof allocators->name);
        at = decimal_put_next(at + allocators[row->kind].length, (uint64_t)row->time_ns, &times);
        *at++ = ',';
        at = decimal_put(at, (uint64_t)row->age_ns);
        *at++ = ',';
        if (row->kind == HEAP_REALLOC)
            at = decimal_put(at, row->previous_size);
        *at++ = ',';
        at = decimal_put(at, row->size);
        *at++ = ',';
        at = decimal_put(at, row->tid);
        *at++ = '\n';
    }
    return at;
}

uint64_t ros2_allocations_size(const HeapSums *sums, const HeapPlan *plan)
{
    uint64_t size = plan->digits;
    for (HeapChangeKind kind = 0; heap_change_allocates(kind); kind++)
        size += sums->changes[kind] * (allocators[kind].length + strlen(",,,,\n"));
    return size;
}
