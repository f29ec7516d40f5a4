/* The layout of V8's objects, as far as it publishes that for debuggers, and otherwise by its version. */
#include <stdio.h>

#include "binary/runtimes/recogniser.h"
#include "bpf/v8_records.h"

#define FIRST_MAJOR 11
#define LAST_MAJOR 13
#define OPERAND_SCALES 3

static const struct {
    uint8_t member, size;
    const char *symbol;
} published[] = {
#define MEMBER(name) offsetof(V8Layout, name), sizeof(((V8Layout *)0)->name)
    {MEMBER(types[V8_FUNCTION]), "v8dbg_type_JSFunction__JS_FUNCTION_TYPE"},
    {MEMBER(types[V8_SHARED]), "v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE"},
    {MEMBER(types[V8_SCRIPT]), "v8dbg_type_Script__SCRIPT_TYPE"},
    {MEMBER(types[V8_SCOPE]), "v8dbg_type_ScopeInfo__SCOPE_INFO_TYPE"},
    {MEMBER(types[V8_BYTECODE]), "v8dbg_type_BytecodeArray__BYTECODE_ARRAY_TYPE"},
    {MEMBER(types[V8_BYTES]), "v8dbg_type_ByteArray__BYTE_ARRAY_TYPE"},
    {MEMBER(types[V8_CODE]), "v8dbg_type_Code__CODE_TYPE"},
    {MEMBER(types[V8_INSTRUCTIONS]), "v8dbg_type_InstructionStream__INSTRUCTION_STREAM_TYPE"},
    {MEMBER(types[V8_DEBUG_INFO]), "v8dbg_type_DebugInfo__DEBUG_INFO_TYPE"},
    {MEMBER(baseline_kind), "v8dbg_CodeKindBaseline"},
    {MEMBER(function_shared), "v8dbg_class_JSFunction__shared__SharedFunctionInfo"},
    {MEMBER(bytecode_start), "v8dbg_class_BytecodeArray__data__uintptr_t"},
    {MEMBER(deoptimization_literals), "v8dbg_DeoptimizationDataLiteralArrayIndex"},
    {MEMBER(deoptimization_id), "v8dbg_DeoptimizationDataOptimizationIdIndex"},
    {MEMBER(deoptimization_inlinings), "v8dbg_DeoptimizationDataInliningPositionsIndex"},
#undef MEMBER
};

/* What is not published, or not truly. Each is for the one minor version that a Node has: 20, 22 and 24. */
static const struct {
    uint8_t minor;
    V8Layout layout;
} versions[LAST_MAJOR - FIRST_MAJOR + 1] = {
    {3,
     {.shared_name = 16,
      .shared_script = 32,
      .shared_stamp = 52,
      .bytecode_positions = 32,
      .code_details = 16,
      .code_flags = 48,
      .code_size = 56,
      .scope_locals = 3}},
    {4,
     {.shared_name = 16,
      .shared_script = 32,
      .shared_stamp = 56,
      .bytecode_positions = 24,
      .code_details = 8,
      .code_flags = 48,
      .code_size = 52,
      .scope_locals = 3}},
    {6,
     {.shared_name = 24,
      .shared_script = 40,
      .shared_stamp = 64,
      .bytecode_positions = 24,
      .code_details = 8,
      .code_flags = 52,
      .code_size = 56,
      .scope_locals = 5}},
};

enum {
    MAJOR = COUNT_OF(published),
    MINOR,
    POINTER_BYTES,
    TRUSTED_BYTES,
    BYTECODE_SIZES,
    SYMBOL_COUNT
};

static int read_facts(ElfFile *binary, RuntimeFacts *facts)
{
    const char *names[SYMBOL_COUNT] = {[MAJOR] = "_ZN2v88internal7Version6major_E",
                                       [MINOR] = "_ZN2v88internal7Version6minor_E",
                                       [POINTER_BYTES] = "v8dbg_TaggedSize",
                                       [TRUSTED_BYTES] = "v8dbg_type_TrustedByteArray__TRUSTED_BYTE_ARRAY_TYPE",
                                       [BYTECODE_SIZES] = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE"};
    for (size_t i = 0; i < COUNT_OF(published); i++)
        names[i] = published[i].symbol;
    GElf_Sym symbols[SYMBOL_COUNT];
    runtime_find_symbols(binary, names, SYMBOL_COUNT, symbols);
    uint8_t major = (uint8_t)runtime_number_at(binary, symbols[MAJOR].st_value, 1);
    uint8_t minor = (uint8_t)runtime_number_at(binary, symbols[MINOR].st_value, 1);
    snprintf(facts->version, sizeof facts->version, "%u.%u", major, minor);
    if (major < FIRST_MAJOR || major > LAST_MAJOR || minor != versions[major - FIRST_MAJOR].minor ||
        runtime_number_at(binary, symbols[POINTER_BYTES].st_value, 4) != sizeof(uint64_t))
        return 0;

    V8Layout layout = versions[major - FIRST_MAJOR].layout;
    for (size_t i = 0; i < COUNT_OF(published); i++) {
        uint64_t value = runtime_number_at(binary, symbols[i].st_value, 4);
        if (!value)
            return 0;
        memcpy((char *)&layout + published[i].member, &value, published[i].size);
    }
    layout.major = major;
    if (symbols[TRUSTED_BYTES].st_value)
        layout.types[V8_BYTES] = (uint16_t)runtime_number_at(binary, symbols[TRUSTED_BYTES].st_value, 4);
    layout.bytecode_count = (uint16_t)(symbols[BYTECODE_SIZES].st_size / OPERAND_SCALES);
    facts->symbols[0] = runtime_symbol_offset(binary, &symbols[BYTECODE_SIZES]);
    runtime_set_layout(facts, &layout, sizeof layout);
    return 0;
}

const Recogniser v8_recogniser = {.symbol = "_ZN2v82V810GetVersionEv", .read_facts = read_facts};
