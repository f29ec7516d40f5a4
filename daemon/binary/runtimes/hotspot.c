/* Where HotSpot keeps the tables that describe its structures. They can only be read from a running process. */
#include "binary/runtimes/recogniser.h"
#include "model/jvm_symbols.h"

_Static_assert(HOTSPOT_SYMBOL_COUNT <= RUNTIME_MAX_SYMBOLS, "RuntimeFacts has room for every symbol");

static int read_facts(ElfFile *binary, RuntimeFacts *facts)
{
    static const char *const names[HOTSPOT_SYMBOL_COUNT] = {
        [HOTSPOT_FIELDS] = "gHotSpotVMStructs",
        [HOTSPOT_FIELD_STRIDE] = "gHotSpotVMStructEntryArrayStride",
        [HOTSPOT_FIELD_OWNER] = "gHotSpotVMStructEntryTypeNameOffset",
        [HOTSPOT_FIELD_NAME] = "gHotSpotVMStructEntryFieldNameOffset",
        [HOTSPOT_FIELD_TYPE] = "gHotSpotVMStructEntryTypeStringOffset",
        [HOTSPOT_FIELD_OFFSET] = "gHotSpotVMStructEntryOffsetOffset",
        [HOTSPOT_FIELD_ADDRESS] = "gHotSpotVMStructEntryAddressOffset",
        [HOTSPOT_TYPES] = "gHotSpotVMTypes",
        [HOTSPOT_TYPE_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
        [HOTSPOT_TYPE_NAME] = "gHotSpotVMTypeEntryTypeNameOffset",
        [HOTSPOT_TYPE_SIZE] = "gHotSpotVMTypeEntrySizeOffset",
    };
    GElf_Sym symbols[HOTSPOT_SYMBOL_COUNT];
    runtime_find_symbols(binary, names, COUNT_OF(names), symbols);
    ARRAY_EACH(load, &binary->loads)
        for (size_t i = 0; load->p_flags & PF_X && i < COUNT_OF(names); i++)
            facts->symbols[i] = (uint32_t)(symbols[i].st_value - load->p_vaddr + load->p_offset);
    return 0;
}

const Recogniser hotspot_recogniser = {"gHotSpotVMStructs", read_facts};
