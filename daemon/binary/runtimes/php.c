/* PHP's version, the layout of its objects, and the code of its interpreter. */
#include "binary/runtimes/recogniser.h"
#include "bpf/script_records.h"

enum {
    LOOP,
    GLOBALS,
    SYMBOL_COUNT
};

#define FUNCTION_FROM(at)                                                                                              \
    .function_length = (at), .function_instructions = (at) + 8, .function_source = (at) + 72,                          \
    .function_first_line = (at) + 80

/* From each version's headers. The size of its globals tells a build whose objects have other members too. */
static const struct {
    const char *version;
    uint64_t globals_size;
    PhpLayout layout;
} layouts[] = {
    {"8.2.", 1800, {.current_frame = 488, FUNCTION_FROM(80)}},
    {"8.4.", 1984, {.current_frame = 488, FUNCTION_FROM(96)}},
    {"8.5.", 1984, {.current_frame = 512, FUNCTION_FROM(96)}},
};

/* NULL for a library, whose address BPF cannot know. */
static const GElf_Phdr *first_code_of_executable(const ElfFile *binary)
{
    if (!elf_file_section(binary, ".interp", NULL) && binary->header.e_type != ET_EXEC)
        return NULL;
    ARRAY_EACH(load, &binary->loads)
        if (load->p_flags & PF_X)
            return load;
    return NULL;
}

static int read_facts(ElfFile *binary, RuntimeFacts *facts)
{
    static const char *const names[SYMBOL_COUNT] = {[LOOP] = "execute_ex", [GLOBALS] = "executor_globals"};
    GElf_Sym symbols[SYMBOL_COUNT];
    runtime_find_symbols(binary, names, SYMBOL_COUNT, symbols);
    runtime_find_version(binary, "X-Powered-By: PHP/", facts);

    const GElf_Phdr *code = first_code_of_executable(binary);
    for (size_t i = 0; code && i < COUNT_OF(layouts); i++) {
        if (!string_after(facts->version, layouts[i].version) || symbols[GLOBALS].st_size != layouts[i].globals_size)
            continue;
        PhpLayout layout = layouts[i].layout;
        layout.current_frame = (int32_t)(symbols[GLOBALS].st_value + (uint64_t)layout.current_frame - code->p_vaddr);
        runtime_set_layout(facts, &layout, sizeof layout);
        return runtime_find_loop(binary, &symbols[LOOP], facts);
    }
    return 0;
}

const Recogniser php_recogniser = {.symbol = "zend_execute", .read_facts = read_facts};
