#include "decode/runtimes/go_labels.h"

#include <ctype.h>
#include <stdio.h>

#include "bpf/go_records.h"
#include "model/labels.h"

typedef struct LabelTexts {
    char name[sizeof LABEL_PREFIX_OF_GO + sizeof((GoLabel){0}.name)];
    char value[sizeof((GoLabel){0}.value) + 1];
} LabelTexts;

static void decode(const GoLabel *label, LabelTexts *ret)
{
    snprintf(ret->name, sizeof ret->name, LABEL_PREFIX_OF_GO "%.*s", (int)MINIMUM(label->name_size, sizeof label->name),
             label->name);
    snprintf(ret->value, sizeof ret->value, "%.*s", (int)MINIMUM(label->value_size, sizeof label->value), label->value);
    for (char *at = ret->name; *at; at++)
        if (!isalnum((unsigned char)*at))
            *at = '_';
}

static int by_name(const void *left, const void *right)
{
    const LabelTexts *a = left, *b = right;
    return strcmp(a->name, b->name) ?: strcmp(a->value, b->value);
}

void go_labels_append(const SampleRecord *sample, Buffer *labels)
{
    LabelTexts texts[GO_MOST_LABELS];
    size_t count = MINIMUM(sample->runtime_frames / GO_LABEL_WORDS, GO_MOST_LABELS);
    for (size_t i = 0; i < count; i++)
        decode((const GoLabel *)sample_runtime_frames(sample) + i, &texts[i]);
    qsort(texts, count, sizeof *texts, by_name);
    for (size_t i = 0; i < count; i++)
        if (!*labels_get(labels_in(labels), texts[i].name))
            labels_add(labels, texts[i].name, texts[i].value);
}
