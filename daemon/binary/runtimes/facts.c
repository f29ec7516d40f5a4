#include "binary/runtimes/facts.h"

#include "binary/runtimes/recogniser.h"

extern const Recogniser cpython_recogniser;
extern const Recogniser hotspot_recogniser;
extern const Recogniser v8_recogniser;
extern const Recogniser perl_recogniser;
extern const Recogniser php_recogniser;
extern const Recogniser ruby_recogniser;
extern const Recogniser dotnet_recogniser;
extern const Recogniser go_recogniser;

static const Recogniser *const recognisers[RUNTIME_KIND_COUNT] = {
    [RUNTIME_CPYTHON] = &cpython_recogniser, [RUNTIME_HOTSPOT] = &hotspot_recogniser, [RUNTIME_V8] = &v8_recogniser,
    [RUNTIME_PERL] = &perl_recogniser,       [RUNTIME_PHP] = &php_recogniser,         [RUNTIME_RUBY] = &ruby_recogniser,
    [RUNTIME_DOTNET] = &dotnet_recogniser,   [RUNTIME_GO] = &go_recogniser,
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
        const char *section = recognisers[kind] ? recognisers[kind]->section : NULL;
        if (section ? !elf_file_section(binary, section, NULL) : !found[kind].st_value)
            continue;
        ret->kind = kind;
        return recognisers[kind]->read_facts(binary, ret);
    }
    return 0;
}
