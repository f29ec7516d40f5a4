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
        [HOTSPOT_RETURN_BARRIER] = "_ZN12StubRoutines19_cont_returnBarrierE",
        [HOTSPOT_ENTRY_RETURN] = "_ZN17ContinuationEntry10_return_pcE",
        [HOTSPOT_HEAP_BASE] = "_ZN14CompressedOops5_baseE",
        [HOTSPOT_HEAP_SHIFT] = "_ZN14CompressedOops6_shiftE",
        [HOTSPOT_HEAP_BASE_AND_SHIFT] = "_ZN14CompressedOops11_narrow_oopE",
        [HOTSPOT_CONTINUATION_CHUNK] = "_ZN28jdk_internal_vm_Continuation12_tail_offsetE",
        [HOTSPOT_CHUNK_PARENT] = "_ZN26jdk_internal_vm_StackChunk14_parent_offsetE",
        [HOTSPOT_CHUNK_CONTINUATION] = "_ZN26jdk_internal_vm_StackChunk12_cont_offsetE",
        [HOTSPOT_CHUNK_TOP] = "_ZN26jdk_internal_vm_StackChunk10_sp_offsetE",
        [HOTSPOT_CHUNK_BOTTOM] = "_ZN26jdk_internal_vm_StackChunk14_bottom_offsetE",
        [HOTSPOT_CHUNK_WORDS] = "_ZN23InstanceStackChunkKlass16_offset_of_stackE",
    };
    GElf_Sym symbols[HOTSPOT_SYMBOL_COUNT];
    runtime_find_symbols(binary, names, COUNT_OF(names), symbols);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        facts->symbols[i] = runtime_symbol_offset(binary, &symbols[i]);
    return 0;
}

const Recogniser hotspot_recogniser = {.symbol = "gHotSpotVMStructs", .read_facts = read_facts};
