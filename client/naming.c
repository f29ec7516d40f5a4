#include "client/naming.h"

#include "base/log.h"
#include "client/commands.h"

int given_labels_read(const Words *words, GivenLabels *labels, Error *error)
{
    if (ARRAY_EXTEND(&labels->all, words->count) < 0)
        return error_memory(error);
    for (size_t i = 0; i < words->count; i++) {
        Profd__Label *label = &labels->all.items[i];
        profd__label__init(label);
        label->value = words->items[i];
        label->name = strsep(&label->value, "=");
        if (!label->value)
            return error_set(error, -EINVAL, "--label: '%.80s' has no value; write NAME=VALUE", label->name);
        if (ARRAY_PUSH(&labels->pointers, label) < 0)
            return error_memory(error);
    }
    return 0;
}

void given_labels_release(GivenLabels *labels)
{
    array_release(&labels->all);
    array_release(&labels->pointers);
}

/* The recording is safe by now, so a failure here costs only the figures. */
void recording_summarise(Link *link, const Arguments *arguments, const char *verb, const char *name, const char *view)
{
    char selector[256];
    snprintf(selector, sizeof selector, "{recording=\"%s\"}", name);
    Profd__Selection selection = PROFD__SELECTION__INIT;
    selection.selector = selector;
    Profd__Query query = PROFD__QUERY__INIT;
    query.selection = &selection;
    query.format = "folded";
    query.limit = 1;
    Profd__Request request = PROFD__REQUEST__INIT;
    request.command_case = PROFD__REQUEST__COMMAND_QUERY;
    request.query = &query;
    Error error;
    if (!*view && (link_send(link, &request, NULL, &error) < 0 || answer_receive(link, NULL, &error) < 0))
        log_warning("%s", error.message);

    const char *command = *view ? view : "query";
    const char *place = arguments->db ?: arguments->socket;
    const char *flag = arguments->db ? "--db" : "--socket";
    if (place)
        log_info("%s %s; see it with: profctl %s %s %s '%s'", verb, name, flag, place, command, selector);
    else
        log_info("%s %s; see it with: profctl %s '%s'", verb, name, command, selector);
}
