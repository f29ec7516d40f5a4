#include "query/select/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define MATCH_LIMIT 10000000
#define HEAP_LIMIT_KIB 65536

struct Pattern {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *limits;
};

int pattern_compile(const char *text, bool is_anchored, Pattern **ret, Error *error)
{
    AUTO(pattern_free) Pattern *pattern = calloc(1, sizeof *pattern);
    if (!pattern)
        return error_memory(error);

    int code;
    PCRE2_SIZE at;
    uint32_t options = PCRE2_UTF | (is_anchored ? PCRE2_ANCHORED | PCRE2_ENDANCHORED : 0);
    pattern->code = pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, options, &code, &at, NULL);
    if (!pattern->code) {
        PCRE2_UCHAR cause[160];
        pcre2_get_error_message(code, cause, sizeof cause);
        return error_set(error, -EINVAL,
                         "bad regular expression '%.200s': %s at character %zu; put a backslash before a literal "
                         "( ) [ ] + * or ?",
                         text, (const char *)cause, (size_t)at);
    }
    pattern->match = pcre2_match_data_create(1, NULL);
    pattern->limits = pcre2_match_context_create(NULL);
    if (!pattern->match || !pattern->limits)
        return error_memory(error);
    pcre2_set_match_limit(pattern->limits, MATCH_LIMIT);
    pcre2_set_heap_limit(pattern->limits, HEAP_LIMIT_KIB);
    *ret = TAKE(pattern);
    return 0;
}

void pattern_free(Pattern *pattern)
{
    if (!pattern)
        return;
    pcre2_code_free(pattern->code);
    pcre2_match_data_free(pattern->match);
    pcre2_match_context_free(pattern->limits);
    free(pattern);
}

int pattern_matches(Pattern *pattern, const char *text, Error *error)
{
    int r = pcre2_match(pattern->code, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, 0, pattern->match, pattern->limits);
    if (r < 0 && r != PCRE2_ERROR_NOMATCH)
        return error_set(error, -EINVAL,
                         "a regular expression takes too long on '%.80s'; avoid nested repetition such as (a+)+", text);
    return r >= 0;
}
