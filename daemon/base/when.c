#include "base/when.h"

#include <time.h>

#include "base/clock.h"

#define LATEST_S ((int64_t)9200000000)

/* Smaller numbers are far more likely a duration without its unit than a day in the early 1970s. */
#define UNIX_SECONDS_LEAST 100000000

typedef struct Moment {
    struct tm fields;
    int64_t fraction_ns;
    bool has_date, has_zone;
    int zone_s;
} Moment;

static bool take_digits(const char **at, size_t least, size_t most, int *ret)
{
    size_t length = MINIMUM(strspn(*at, "0123456789"), most);
    *ret = 0;
    for (size_t i = 0; i < length; i++)
        *ret = *ret * 10 + *(*at)++ - '0';
    return length >= least;
}

static bool take_any(const char **at, const char *letters)
{
    bool found = **at && strchr(letters, **at);
    *at += found;
    return found;
}

static int64_t take_fraction(const char **at)
{
    int64_t ns = 0, place = NS_PER_S;
    if (take_any(at, "."))
        for (; **at >= '0' && **at <= '9'; (*at)++)
            ns += (place /= 10) * (**at - '0');
    return ns;
}

static bool take_date(const char **at, Moment *moment)
{
    const char *text = *at, *rest;
    struct tm *fields = &moment->fields;
    int year, month, day;
    rest = string_after(text, "today");
    if (rest)
        text = rest;
    else if ((rest = string_after(text, "yesterday"))) {
        text = rest;
        fields->tm_mday--;
    } else if (take_digits(&text, 4, 4, &year) && take_any(&text, "-") && take_digits(&text, 1, 2, &month) &&
               take_any(&text, "-") && take_digits(&text, 1, 2, &day)) {
        struct tm date = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
        *fields = date;
        timegm(&date);
        if (date.tm_mday != day || date.tm_mon != month - 1)
            return false;
    } else
        return true;
    moment->has_date = true;
    *at = text;
    return !*text || (take_any(at, "Tt ") && **at);
}

static bool take_clock(const char **at, Moment *moment)
{
    struct tm *fields = &moment->fields;
    if (!take_digits(at, 1, 2, &fields->tm_hour) || !take_any(at, ":") || !take_digits(at, 2, 2, &fields->tm_min) ||
        (take_any(at, ":") && !take_digits(at, 2, 2, &fields->tm_sec)))
        return false;
    moment->fraction_ns = take_fraction(at);

    take_any(at, " ");
    int sign = **at == '-' ? -1 : 1, hours = 0, minutes = 0;
    moment->has_zone = moment->has_date && **at;
    if (moment->has_zone && string_equal(*at, "UTC"))
        *at += 3;
    else if (moment->has_zone && !take_any(at, "Zz")) {
        if (!take_any(at, "+-") || !take_digits(at, 2, 2, &hours))
            return false;
        if ((take_any(at, ":") || **at) && !take_digits(at, 2, 2, &minutes))
            return false;
    }
    moment->zone_s = sign * (hours * 3600 + minutes * 60);
    return !**at && fields->tm_hour < 24 && fields->tm_min < 60 && fields->tm_sec <= 60 && hours < 24 && minutes < 60;
}

static int64_t to_ns(int64_t seconds, int64_t fraction_ns)
{
    return seconds < 0 || seconds > LATEST_S ? -1 : seconds * NS_PER_S + fraction_ns;
}

static int64_t moment_ns(const Moment *moment, int days_later)
{
    struct tm fields = moment->fields;
    fields.tm_mday += days_later;
    fields.tm_isdst = -1;
    return to_ns(moment->has_zone ? timegm(&fields) - moment->zone_s : mktime(&fields), moment->fraction_ns);
}

/* A time of day without a date is the first one after `after_ns`, or with 0 the last one up to now. -1 if malformed. */
static int64_t parse_moment(const char *text, int64_t now_ns, int64_t after_ns)
{
    Moment moment = {0};
    time_t now = now_ns / NS_PER_S;
    localtime_r(&now, &moment.fields);
    moment.fields.tm_hour = moment.fields.tm_min = moment.fields.tm_sec = 0;
    if (!take_date(&text, &moment) || ((*text || !moment.has_date) && !take_clock(&text, &moment)))
        return -1;
    if (moment.has_date)
        return moment_ns(&moment, 0);
    if (!after_ns)
        return moment_ns(&moment, moment_ns(&moment, 0) > now_ns ? -1 : 0);

    int days = (int)((after_ns - now_ns) / NS_PER_DAY) - 2;
    while (moment_ns(&moment, days) >= 0 && moment_ns(&moment, days) <= after_ns)
        days++;
    return moment_ns(&moment, days);
}

static int64_t parse_any(const char *text, int64_t now_ns, int64_t after_ns)
{
    if (string_equal(text, "now"))
        return now_ns;
    int64_t duration_ns;
    const char *later = string_after(text, "now+");
    const char *earlier = string_after(text, "now-") ?: string_after(text, "-");
    const char *duration = later ?: earlier;
    if (duration_parse(duration ?: text, &duration_ns) == 0)
        return later ? now_ns + duration_ns : MAXIMUM(now_ns - duration_ns, 1);

    const char *digits = text + (*text == '@'), *rest = digits + strspn(digits, "0123456789");
    int64_t fraction_ns = take_fraction(&rest), seconds = strtoll(digits, NULL, 10);
    if (!*rest && *digits >= '0' && *digits <= '9')
        return seconds == 0 || seconds >= UNIX_SECONDS_LEAST ? to_ns(seconds, fraction_ns) : -1;
    return parse_moment(text, now_ns, after_ns);
}

static int parse_flag(const char *flag, const char *text, int64_t now_ns, int64_t after_ns, int64_t *ret_ns,
                      Error *error)
{
    int64_t ns = text ? parse_any(text, now_ns, after_ns) : 0;
    if (ns < 0)
        return error_set(error, -EINVAL,
                         "%s: '%.80s' is not a time; write it like 15m, 2h30m, now-1d, 03:12, yesterday, "
                         "'2026-12-25 03:12', 2026-12-25T03:12:00Z or 1798168320 (Unix seconds)",
                         flag, text);
    /* In a request, 0 asks for the default. */
    *ret_ns = text ? MAXIMUM(ns, 1) : 0;
    return 0;
}

int when_parse(const char *flag, const char *text, int64_t now_ns, int64_t *ret_ns, Error *error)
{
    return parse_flag(flag, text, now_ns, 0, ret_ns, error);
}

static int parse_length(const char *until, int64_t since_ns, int64_t *ret_until_ns, Error *error)
{
    int64_t length_ns;
    if (!since_ns)
        return error_set(error, -EINVAL, "--until: '%.80s' counts from the start of the range; give that too", until);
    if (duration_parse(until + strlen("+"), &length_ns) < 0 || length_ns > LATEST_S * NS_PER_S - since_ns)
        return error_set(error, -EINVAL, "--until: '%.80s' is no length of time; write it like +1m or +2h30m", until);
    *ret_until_ns = since_ns + length_ns;
    return 0;
}

int when_parse_range(const char *since, const char *until, int64_t now_ns, int64_t *ret_since_ns, int64_t *ret_until_ns,
                     Error *error)
{
    int64_t since_ns;
    int r = parse_flag("--since", since, now_ns, 0, &since_ns, error);
    /* After --since with a date, a bare time of day is on that date. */
    const char *text = since ?: "";
    Moment start = {0};
    bool is_dated = take_date(&text, &start) && start.has_date;
    if (r < 0)
        return r;
    *ret_since_ns = since_ns;
    if (until && *until == '+')
        return parse_length(until, since_ns, ret_until_ns, error);
    r = parse_flag("--until", until, now_ns, is_dated ? since_ns : 0, ret_until_ns, error);
    if (r < 0)
        return r;
    /* At 03:13, --since 03:12 --until 03:15 means today. */
    if (since && until && *ret_until_ns <= since_ns) {
        int64_t following_ns = parse_any(until, now_ns, since_ns);
        if (following_ns - since_ns < NS_PER_DAY / 2)
            *ret_until_ns = MAXIMUM(following_ns, *ret_until_ns);
    }
    return 0;
}

int32_t local_utc_offset_s(int64_t wall_ns)
{
    time_t seconds = wall_ns / NS_PER_S;
    struct tm fields;
    return localtime_r(&seconds, &fields) ? (int32_t)fields.tm_gmtoff : 0;
}
