/* profctl: turns arguments into a request for profd, and its answer into output. */
#include "base/log.h"
#include "client/commands.h"

static int (*const commands[COMMAND_COUNT])(const Arguments *, Error *) = {
    [COMMAND_STATUS] = command_status,     [COMMAND_QUERY] = command_query,     [COMMAND_RECORD] = command_record,
    [COMMAND_LIST] = command_list,         [COMMAND_DELETE] = command_delete,   [COMMAND_TOP] = command_top,
    [COMMAND_REPORT] = command_report,     [COMMAND_PS] = command_ps,           [COMMAND_COUNTERS] = command_counters,
    [COMMAND_TIMELINE] = command_timeline, [COMMAND_DIFF] = command_diff,       [COMMAND_WEB] = command_web,
    [COMMAND_IMPORT] = command_import,     [COMMAND_SPANS] = command_spans,     [COMMAND_SYMBOLS] = command_symbols,
    [COMMAND_DOCTOR] = command_doctor,     [COMMAND_EXPLAIN] = command_explain, [COMMAND_EXPORT] = command_export,
};

int main(int argc, char **argv)
{
    SCOPED(arguments_release) Arguments arguments;
    Error error;
    int r = arguments_parse(argc, argv, &arguments, &error);
    if (r == 0 && arguments.wants_help)
        arguments_print_help(arguments.command, stdout);
    else if (r == 0 && arguments.wants_version)
        puts("profctl " PROFD_VERSION);
    else if (r == 0)
        r = commands[arguments.command](&arguments, &error);

    if (r < 0)
        log_error("%s", error.message);
    if (r == -EINVAL)
        return 2;
    return r < 0 ? 1 : r;
}
