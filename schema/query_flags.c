#include "schema/query_flags.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FOR_FILTERS (FOR_PROFILE | FOR_TOP | FOR_SERIES | FOR_SCRAPE)

const QueryFlag query_flags[] = {
    {"--focus", "REGEX", FOR_FILTERS, .help = "keep only stacks with a matching function"},
    {"--ignore", "REGEX", FOR_FILTERS, .help = "drop stacks with a matching function"},
    {"--lines", "", FOR_PROFILE | FOR_TOP, .help = "tell source lines apart"},
    {"--lines", "", FOR_REPORT, .help = "for ibs: a row for each line or address"},
    {"--limit", "N", FOR_PROFILE | FOR_TOP | FOR_SERIES, .help = "the number of rows; in html and svg, of frames",
     .counted = "rows"},
    {"--limit", "N", FOR_REPORT | FOR_LISTS, .help = "the number of rows (30 in text, otherwise all)",
     .counted = "rows"},
    {"--invert", "", FOR_PROFILE, .help = "start stacks from their leaves, to show callers"},
    {"--frames", "all|app", FOR_PROFILE | FOR_TOP, .help = "app leaves out the kernel, runtimes and libraries"},
    {"--hide", "REGEX", FOR_PROFILE | FOR_TOP, .help = "drop the frames of matching functions, and keep their stacks"},
    {"--sort", "self|total", FOR_PROFILE | FOR_TOP, .help = "total takes functions with their callees (self)"},
    {"--function", "NAME", FOR_QUERY, .help = "show one function's callers, callees and lines"},
    {"--limit", "N", FOR_EXPLAIN, .help = "the number of findings (5)", .counted = "findings"},
    {"--zoom", "FRAMES", FOR_PAGE, .help = NULL},
    {"--zoom-from-leaves", "", FOR_PAGE, .help = NULL},
    {"--idle", "", FOR_REPORT, .help = "for waits: also those of threads that wait for work"},
};

const size_t query_flag_count = sizeof query_flags / sizeof *query_flags;

static_assert(sizeof query_flags <= QUERY_FLAGS_MOST * sizeof *query_flags, "QUERY_FLAGS_MOST is too small");

const char *query_flag_parameter(const QueryFlag *flag)
{
    return flag->name + strlen("--");
}

static const ProtobufCFieldDescriptor *field_of(const QueryFlag *flag)
{
    char name[64];
    snprintf(name, sizeof name, "%s", query_flag_parameter(flag));
    for (char *dash = strchr(name, '-'); dash; dash = strchr(dash, '-'))
        *dash = '_';

    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(&profd__query__descriptor, name);
    assert(field && field->label != PROTOBUF_C_LABEL_REPEATED);
    return field;
}

bool query_flag_is_switch(const QueryFlag *flag)
{
    return field_of(flag)->type == PROTOBUF_C_TYPE_BOOL;
}

bool query_flag_set(const QueryFlag *flag, char *text, Profd__Query *query)
{
    const ProtobufCFieldDescriptor *field = field_of(flag);
    void *member = (char *)query + field->offset;
    if (field->type == PROTOBUF_C_TYPE_BOOL) {
        *(protobuf_c_boolean *)member = true;
        return true;
    }
    if (field->type == PROTOBUF_C_TYPE_STRING) {
        *(char **)member = text;
        return true;
    }

    assert(field->type == PROTOBUF_C_TYPE_UINT32 && flag->counted);
    unsigned long long number = strtoull(text, NULL, 10);
    if (text[strspn(text, "0123456789")] || number < 1 || number > UINT32_MAX)
        return false;
    *(uint32_t *)member = (uint32_t)number;
    return true;
}
