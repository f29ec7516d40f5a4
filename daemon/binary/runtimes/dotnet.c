/* CoreCLR's version, and the layout of its objects. */
#include "binary/runtimes/recogniser.h"
#include "model/dotnet_layout.h"

/* Those of 10 are in the descriptor that it publishes for debuggers. Version 8 has none. */
static const struct {
    const char *version;
    DotnetLayout layout;
} layouts[] = {
    {"8.", {.module_assembly = 272, .image_layouts = 112, .dynamic_name = 24}},
    {"10.", {.module_assembly = 216, .image_layouts = 120, .dynamic_name = 32}},
};

static int read_facts(ElfFile *binary, RuntimeFacts *facts)
{
    runtime_find_version(binary, "@(#)Version ", facts);
    for (size_t i = 0; binary->header.e_machine == EM_X86_64 && i < COUNT_OF(layouts); i++)
        if (string_after(facts->version, layouts[i].version))
            runtime_set_layout(facts, &layouts[i].layout, sizeof layouts[i].layout);
    return 0;
}

const Recogniser dotnet_recogniser = {.symbol = "coreclr_initialize", .read_facts = read_facts};
