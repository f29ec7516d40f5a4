#include "query/selector.h"

typedef struct Parser {
    const char *text, *at;
    Error *error;
} Parser;

static void matcher_release(Matcher *matcher)
{
    free(matcher->label);
    free(matcher->value);
    pattern_free(matcher->pattern);
}

void selector_release(Selector *selector)
{
    ARRAY_EACH(matcher, &selector->matchers)
        matcher_release(matcher);
    array_release(&selector->matchers);
    free(TAKE(selector->type));
}

static int expected(const Parser *parser, const char *what)
{
    return error_set(parser->error, -EINVAL,
                     "bad selector '%.200s': expected %s at character %zu. Write it like 'cpu{comm=\"nginx\"}', with "
                     "the single quotes to keep the shell off it",
                     parser->text, what, (size_t)(parser->at - parser->text) + 1);
}

static void skip_space(Parser *parser)
{
    parser->at += strspn(parser->at, " \t\r\n");
}

static bool take(Parser *parser, const char *token)
{
    skip_space(parser);
    const char *rest = string_after(parser->at, token);
    if (rest)
        parser->at = rest;
    return rest;
}

/* NULL if there is no name here, or no memory. */
static char *take_name(Parser *parser)
{
    skip_space(parser);
    size_t length = label_name_length(parser->at);
    parser->at += length;
    return length ? strndup(parser->at - length, length) : NULL;
}

/* Only a backslash and the quotes are unescaped. Others stay: values show odd bytes as \xNN, and patterns use \d. */
static int take_string(Parser *parser, char **ret)
{
    skip_space(parser);
    char quote = *parser->at;
    if (!quote || !strchr("\"'`", quote))
        return expected(parser, "a value in quotes");

    SCOPED(buffer_release) Buffer value = {0};
    for (parser->at++; *parser->at != quote; parser->at++) {
        if (!*parser->at)
            return expected(parser, "a closing quote");
        if (*parser->at == '\\' && quote != '`' && parser->at[1] && strchr("\\\"'", parser->at[1]))
            parser->at++;
        buffer_append(&value, parser->at, 1);
    }
    parser->at++;
    *ret = value.failed ? NULL : strdup(buffer_text(&value));
    return *ret ? 0 : error_memory(parser->error);
}

static int take_matcher(Parser *parser, Selector *selector)
{
    SCOPED(matcher_release) Matcher matcher = {.label = take_name(parser)};
    if (!matcher.label)
        return expected(parser, "a label name or '}'");

    bool is_pattern = take(parser, "=~");
    if (!is_pattern && !take(parser, "=")) {
        matcher.is_negated = true;
        is_pattern = take(parser, "!~");
        if (!is_pattern && !take(parser, "!="))
            return expected(parser, "one of = != =~ !~");
    }
    int r = take_string(parser, &matcher.value);
    if (r < 0 || (is_pattern && (r = pattern_compile(matcher.value, true, &matcher.pattern, parser->error)) < 0))
        return r;

    if (string_equal(matcher.label, "__name__") && !is_pattern && !matcher.is_negated && !selector->type) {
        selector->type = TAKE(matcher.value);
        return 0;
    }
    if (selector->matchers.count == SELECTOR_MAX_MATCHERS)
        return error_set(parser->error, -EINVAL, "a selector takes at most %d matchers; join values with =~\"a|b\"",
                         SELECTOR_MAX_MATCHERS);
    return ARRAY_PUSH(&selector->matchers, EXCHANGE(matcher, (Matcher){0})) < 0 ? error_memory(parser->error) : 0;
}

int selector_parse(const char *text, Selector *ret, Error *error)
{
    Parser parser = {text, text, error};
    SCOPED(selector_release) Selector selector = {.type = take_name(&parser)};
    bool has_braces = take(&parser, "{");
    while (has_braces && !take(&parser, "}")) {
        int r = take_matcher(&parser, &selector);
        if (r < 0)
            return r;
        if (!take(&parser, ",") && *parser.at != '}')
            return expected(&parser, "',' or '}'");
    }
    skip_space(&parser);
    if (*parser.at)
        return expected(&parser, has_braces ? "the end" : selector.type ? "'{'" : "a profile type or '{'");
    *ret = EXCHANGE(selector, (Selector){0});
    return 0;
}

int selector_matches(const Selector *selector, Labels labels, const char *only_label, Error *error)
{
    ARRAY_EACH(matcher, &selector->matchers) {
        if (only_label && !string_equal(matcher->label, only_label))
            continue;
        const char *value = labels_get(labels, matcher->label);
        int r =
            matcher->pattern ? pattern_matches(matcher->pattern, value, error) : string_equal(value, matcher->value);
        if (r < 0 || r == matcher->is_negated)
            return MINIMUM(r, 0);
    }
    return 1;
}
