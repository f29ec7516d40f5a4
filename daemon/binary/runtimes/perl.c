/* Perl's version, and the code of its interpreter. */
#include <stdio.h>

#include "binary/runtimes/recogniser.h"

#define FIRST_MINOR 36
#define LAST_MINOR 44

enum {
    LOOP,
    MINOR,
    CONTEXT,
    SYMBOL_COUNT
};

static int read_facts(ElfFile *binary, RuntimeFacts *facts)
{
    static const char *const names[SYMBOL_COUNT] = {
        [LOOP] = "Perl_runops_standard", [MINOR] = "PL_version", [CONTEXT] = "PL_current_context"};
    GElf_Sym symbols[SYMBOL_COUNT];
    runtime_find_symbols(binary, names, SYMBOL_COUNT, symbols);
    uint8_t minor = (uint8_t)runtime_number_at(binary, symbols[MINOR].st_value, 1);
    snprintf(facts->version, sizeof facts->version, "5.%u", minor);

    bool has_threads = GELF_ST_TYPE(symbols[CONTEXT].st_info) == STT_TLS;
    if (minor < FIRST_MINOR || minor > LAST_MINOR || !has_threads)
        return 0;
    runtime_set_layout(facts, &minor, sizeof minor);
    return runtime_find_loop(binary, &symbols[LOOP], facts);
}

const Recogniser perl_recogniser = {.symbol = "Perl_runops_standard", .read_facts = read_facts};
