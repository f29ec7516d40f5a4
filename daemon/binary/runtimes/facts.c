#include "binary/runtimes/facts.h"

#include "binary/runtimes/recogniser.h"

extern const Recogniser cpython_recogniser;
extern const Recogniser hotspot_recogniser;
static const Recogniser v8_recogniser = {"_ZN2v82V810GetVersionEv", NULL};

static const Recogniser *const recognisers[RUNTIME_KIND_COUNT] = {
    [RUNTIME_CPYTHON] = &cpython_recogniser,
    [RUNTIME_HOTSPOT] = &hotspot_recogniser,
    [RUNTIME_V8] = &v8_recogniser,
};

int runtime_facts_read(ElfFile *binary, RuntimeFacts *ret)
{
    const char *names[RUNTIME_KIND_COUNT];
    for (RuntimeKind kind = 0; kind < RUNTIME_KIND_COUNT; kind++)
        names[kind] = recognisers[kind] ? recognisers[kind]->symbol : NULL;
    GElf_Sym found[RUNTIME_KIND_COUNT];
    runtime_find_symbols(binary, names, RUNTIME_KIND_COUNT, found);

    memset(ret, 0, sizeof *ret);
    for (RuntimeKind kind = 0; kind < RUNTIME_KIND_COUNT; kind++) {
        if (!recognisers[kind] || !found[kind].st_value)
            continue;
        ret->kind = kind;
        return recognisers[kind]->read_facts ? recognisers[kind]->read_facts(binary, ret) : 0;
    }
    return 0;
}
