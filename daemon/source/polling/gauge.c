#include "source/polling/gauge.h"

#include <ctype.h>
#include <fcntl.h>

#include "base/clock.h"
#include "decode/event.h"

/* In longer than this, a counter could have wrapped twice. */
#define WRAP_SAFE_NS NS_PER_MINUTE

/* A reset looks like a wrap, but for a value that is many times any before it. */
#define WRAP_MOST_TIMES 3

#define EXCESS_MOST_S 10

ShortText gauge_read_text(const char *path)
{
    ShortText line = {""};
    char raw[sizeof line.text] = "";
    SCOPED(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || read(fd, raw, sizeof raw - 1) < 0)
        return line;
    const char *start = raw + strspn(raw, " \t");
    size_t length = strcspn(start, "\r\n");
    while (length && isspace((unsigned char)start[length - 1]))
        length--;
    memcpy(line.text, start, length);
    return line;
}

bool gauge_read_number(const char *path, int64_t *ret)
{
    ShortText line = gauge_read_text(path);
    char *end;
    errno = 0;
    *ret = strtoll(line.text, &end, 10);
    return end > line.text && !*end && !errno;
}

double gauge_share(double gained_s, double passed_s, double *excess_s)
{
    double all_s = gained_s + *excess_s, fitting_s = MINIMUM(all_s, passed_s);
    *excess_s = MINIMUM(all_s - fitting_s, EXCESS_MOST_S);
    return fitting_s / passed_s;
}

void gauges_release(Gauges *gauges)
{
    ARRAY_EACH(gauge, &gauges->all) {
        ARRAY_EACH(input, &gauge->inputs) {
            free(input->path);
            free(input->factor_path);
            free(input->status_path);
        }
        array_release(&gauge->inputs);
        buffer_release(&gauge->labels);
    }
    array_release(&gauges->all);
    gauges->read_ns = 0;
}

static Gauge *gauge_for(Gauges *gauges, const GaugeType *type, Labels labels)
{
    ARRAY_EACH(gauge, &gauges->all)
        if (gauge->type == type && gauge->labels.size == labels.size &&
            memcmp(buffer_text(&gauge->labels), labels.bytes, labels.size) == 0)
            return gauge;
    if (ARRAY_PUSH(&gauges->all, (Gauge){.type = type}) < 0)
        return NULL;
    Gauge *gauge = &gauges->all.items[gauges->all.count - 1];
    buffer_append(&gauge->labels, labels.bytes, labels.size);
    return gauge->labels.failed ? NULL : gauge;
}

static char *copy_path(const char *path, bool *has_failed)
{
    char *copy = path ? strdup(path) : NULL;
    *has_failed |= path && !copy;
    return copy;
}

void gauges_add(Gauges *gauges, const GaugeType *type, Labels labels, GaugeInput input)
{
    Gauge *gauge = gauge_for(gauges, type, labels);
    bool has_failed = !gauge;
    AUTO(free) char *path = copy_path(input.path, &has_failed);
    AUTO(free) char *factor_path = copy_path(input.factor_path, &has_failed);
    AUTO(free) char *status_path = copy_path(input.status_path, &has_failed);
    if (!has_failed)
        (void)ARRAY_PUSH(&gauge->inputs,
                         (GaugeInput){TAKE(path), TAKE(factor_path), TAKE(status_path), .range = input.range});
}

/* Batteries disagree on the sign of a discharge. */
static bool read_level(const GaugeInput *input, double *ret)
{
    int64_t number, factor = 1;
    if ((input->status_path && !string_equal(gauge_read_text(input->status_path).text, "Discharging")) ||
        !gauge_read_number(input->path, &number) ||
        (input->factor_path && !gauge_read_number(input->factor_path, &factor)))
        return false;
    *ret = (double)number * (double)factor * (input->status_path && number < 0 ? -1 : 1);
    return true;
}

static bool read_gain(GaugeInput *input, uint64_t passed_ns, double *ret, bool *has_fallen)
{
    int64_t last = input->last;
    bool had_last = EXCHANGE(input->has_last, gauge_read_number(input->path, &input->last));
    *ret = (double)input->last - (double)last + (input->last < last ? (double)input->range : 0);
    *has_fallen |= had_last && input->last < last;
    return had_last && input->has_last && *ret >= 0 && (!input->range || passed_ns <= WRAP_SAFE_NS);
}

static bool read_gauge(Gauge *gauge, uint64_t passed_ns, double *ret)
{
    const GaugeType *type = gauge->type;
    double sum = 0, known = 0, number, passed_s = (double)passed_ns / NS_PER_S;
    bool has_fallen = false;
    ARRAY_EACH(input, &gauge->inputs)
        if (type->kind == GAUGE_LEVEL ? read_level(input, &number)
                                      : read_gain(input, passed_ns, &number, &has_fallen)) {
            sum += number * type->scale;
            known++;
        }
    if (!known || !passed_ns)
        return false;
    if (type->kind == GAUGE_LEVEL)
        *ret = sum / known;
    else if (type->kind == GAUGE_RATE)
        *ret = sum / passed_s;
    else
        *ret = gauge_share(sum / known, passed_s, &gauge->excess_s);
    if (*ret < type->least || *ret > type->most ||
        (has_fallen && gauge->highest > 0 && *ret > WRAP_MOST_TIMES * gauge->highest))
        return false;
    gauge->highest = MAXIMUM(gauge->highest, *ret);
    return true;
}

/* Rates come first, since a slow sensor would part them from their time. */
void gauges_visit(Gauges *gauges, uint64_t now_ns, GaugeVisit visit, void *context)
{
    uint64_t since_ns = EXCHANGE(gauges->read_ns, now_ns);
    double value;
    for (int reads_levels = 0; reads_levels <= !!since_ns; reads_levels++)
        ARRAY_EACH(gauge, &gauges->all)
            if ((gauge->type->kind == GAUGE_LEVEL) == reads_levels &&
                read_gauge(gauge, since_ns ? now_ns - since_ns : 0, &value))
                visit(context, gauge, since_ns, value);
}

typedef struct Appending {
    Buffer *events;
    uint64_t now_ns;
} Appending;

static void append_value(void *context, const Gauge *gauge, uint64_t since_ns, double value)
{
    const Appending *appending = context;
    event_append_point(appending->events, &(Counter){gauge->type->name, gauge->type->unit, labels_in(&gauge->labels)},
                       since_ns, appending->now_ns, value);
}

void gauges_read(Gauges *gauges, uint64_t now_ns, Buffer *events)
{
    gauges_visit(gauges, now_ns, append_value, &(Appending){events, now_ns});
}
