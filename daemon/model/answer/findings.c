#include "model/answer/findings.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

void findings_release(Findings *findings)
{
    ARRAY_EACH(finding, &findings->list)
        free(finding->text);
    array_release(&findings->list);
}

void findings_add(Findings *findings, Check check, Verdict verdict, const char *format, ...)
{
    char raw[1536], clean[1536];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    text_clean(raw, clean, sizeof clean);
    ARRAY_EACH(known, &findings->list)
        if (string_equal(known->text, clean))
            return;

    char *text = strdup(clean);
    if (text && ARRAY_PUSH(&findings->list, (Finding){check, verdict, text}) == 0)
        return;
    free(text);
    findings->failed = true;
}

size_t findings_count(const Findings *findings, Verdict verdict)
{
    size_t count = 0;
    ARRAY_EACH(finding, &findings->list)
        count += finding->verdict == verdict;
    return count;
}
