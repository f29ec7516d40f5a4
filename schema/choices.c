#include "schema/choices.h"

#include <stdio.h>
#include <string.h>

#define QUOTED(name) #name,

ChoiceList report_choices(void)
{
    static const char *const names[] = {REPORTS(QUOTED)};
    const size_t count = sizeof names / sizeof *names;

    ChoiceList list;
    snprintf(list.text, sizeof list.text, "%s", names[0]);
    for (size_t i = 1; i < count; i++) {
        size_t used = strlen(list.text);
        snprintf(list.text + used, sizeof list.text - used, "%s%s", i + 1 < count ? ", " : " or ", names[i]);
    }
    return list;
}
