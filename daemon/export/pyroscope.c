/* Pyroscope's PushRequest: a series with one pprof for each excerpt. */
#include <stdio.h>

#include "base/hash.h"
#include "base/proto.h"
#include "export/excerpt.h"
#include "export/label_list.h"
#include "pyroscope.pb-c.h"

/* It has the form of a UUID of version 8, which is for such uses. */
void excerpt_identify(const Excerpt *excerpt, uint8_t id[16])
{
    for (size_t half = 0; half < 2; half++) {
        uint64_t hash = hash_stable(&excerpt->range, sizeof excerpt->range, half);
        hash = hash_stable(excerpt->type, strlen(excerpt->type), hash);
        hash = hash_stable(excerpt->labels.bytes, excerpt->labels.size, hash);
        memcpy(id + half * sizeof hash, &hash, sizeof hash);
    }
    id[6] = (id[6] & 0x0f) | 0x80;
    id[8] = (id[8] & 0x3f) | 0x80;
}

static int pack_series(const Excerpt *excerpt, Buffer *out)
{
    SCOPED(buffer_release) Buffer pprof = {0}, uuid = {0};
    uint8_t id[16];
    excerpt_identify(excerpt, id);
    for (size_t i = 0; i < sizeof id; i++)
        buffer_printf(&uuid, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", id[i]);
    if (excerpt_pack_pprof(excerpt, &pprof) < 0 || uuid.failed)
        return -ENOMEM;

    LABEL_LIST(Pyroscope__LabelPair) labels = {.count = 0};
    LABEL_LIST_ADD(&labels, pyroscope__label_pair__init, "__name__", pyroscope_name_of(excerpt->type));
    LABEL_LIST_ADD(&labels, pyroscope__label_pair__init, "__delta__", "false");
    LABELS_EACH(name, excerpt->labels)
        LABEL_LIST_ADD(&labels, pyroscope__label_pair__init, name, label_value(name));
    Pyroscope__PushRequest__Sample sample = PYROSCOPE__PUSH_REQUEST__SAMPLE__INIT, *samples = &sample;
    sample.raw_profile = proto_bytes(&pprof);
    sample.id = (char *)uuid.bytes;
    Pyroscope__PushRequest__Series series = PYROSCOPE__PUSH_REQUEST__SERIES__INIT;
    series.n_labels = labels.count;
    series.labels = labels.pointers;
    series.n_samples = 1;
    series.samples = &samples;
    PROTO_APPEND_ONE(out, Pyroscope__PushRequest, PYROSCOPE__PUSH_REQUEST__INIT, series, &series);
    return out->failed ? -ENOMEM : 0;
}

int excerpts_pack_pyroscope(const Excerpt *excerpts, size_t count, Buffer *out)
{
    int r = 0;
    for (size_t i = 0; i < count && r == 0; i++)
        r = pack_series(&excerpts[i], out);
    return r;
}
