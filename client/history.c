/* profctl explain and profctl export. */
#include "client/commands.h"

/* So that the commands in the answer reach the same store. */
static void append_program(const Arguments *arguments, Buffer *out)
{
    buffer_printf(out, "profctl");
    if (!arguments->db && !arguments->socket)
        return;
    buffer_printf(out, arguments->db ? " --db " : " --socket ");
    buffer_shell_word(out, arguments->db ?: arguments->socket);
}

/* A time may be two words, as in yesterday 03:12. */
static int split_operands(const Arguments *arguments, Buffer *time, const char **ret_selector, Error *error)
{
    ARRAY_EACH(word, &arguments->operands) {
        if (!strchr(*word, '{'))
            buffer_printf(time, "%s%s", time->size ? " " : "", *word);
        else if (EXCHANGE(*ret_selector, *word))
            return error_set(error, -EINVAL, "unexpected argument '%.80s'; put the selector in single quotes", *word);
    }
    if (time->size && arguments->around)
        return error_set(error, -EINVAL, "the time was given twice; leave out --around");
    return time->failed ? error_memory(error) : 0;
}

int command_explain(const Arguments *arguments, Error *error)
{
    SCOPED(buffer_release) Buffer time = {0}, program = {0};
    const char *selector = NULL;
    int r = split_operands(arguments, &time, &selector, error);
    if (r < 0)
        return r;
    SCOPED(chosen_samples_release) ChosenSamples chosen;
    r = chosen_samples_read(arguments, selector ?: "", time.size ? buffer_text(&time) : NULL, &chosen, error);
    if (r < 0)
        return r;

    Profd__Query flags = PROFD__QUERY__INIT;
    Profd__Explain explain = PROFD__EXPLAIN__INIT;
    r = read_query_flags(arguments, &flags, error);
    if (r < 0)
        return r;
    r = choose_format(arguments, &explain.format, error);
    if (r < 0)
        return r;
    append_program(arguments, &program);
    explain.selection = &chosen.selection;
    explain.limit = flags.limit;
    explain.utc_offset_s = chosen.utc_offset_s;
    explain.program = (char *)buffer_text(&program);

    Profd__Request request = PROFD__REQUEST__INIT;
    request.command_case = PROFD__REQUEST__COMMAND_EXPLAIN;
    request.explain = &explain;
    return ask(arguments, &request, error);
}

int command_export(const Arguments *arguments, Error *error)
{
    if (!arguments->output || output_is_terminal(arguments->output))
        return error_set(error, -EINVAL, "export writes a file; add -o incident.db");
    SCOPED(query_request_release) QueryRequest asked;
    int r = query_request_read(arguments, &asked, error);
    if (r < 0)
        return r;

    Profd__Export export = PROFD__EXPORT__INIT;
    export.selection = &asked.chosen.selection;
    export.utc_offset_s = asked.chosen.utc_offset_s;
    asked.request.command_case = PROFD__REQUEST__COMMAND_EXPORT;
    asked.request.export = &export;
    return ask(arguments, &asked.request, error);
}
