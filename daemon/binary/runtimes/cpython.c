/* CPython's version, the layout of its objects, and the code of its interpreter. */
#include <stdio.h>

#include "binary/runtimes/recogniser.h"
#include "bpf/python_records.h"

#define FIRST_MINOR 9
#define FIRST_PUBLISHING_MINOR 13
#define LAST_MINOR 14

#define TYPE_SIZE_AT 32 /* tp_basicsize */

enum {
    LOOP,
    VERSION,
    STATE,
    CODE_TYPE,
    SINCE_3_9,
    SINCE_3_10,
    SYMBOL_COUNT
};

#define OBJECTS .item_count = 16, .bytes_data = 32, .text_state = 32, .text_kind_shift = 2
#define BEFORE_3_11                                                                                                    \
    OBJECTS, .thread_id = 176, .thread_frame = 24, .current_frame = PYTHON_ABSENT, .frame_previous = 24,               \
             .frame_code = 32, .frame_globals = 48, .code_name = 112, .code_source = 104, .code_lines = 120,           \
             .code_first_line = 40, .ascii_data = 48, .wide_data = 72, .interpreter_threads = 8,                       \
             .interpreter_runtime = 16, .runtime_interpreters = 32

/* From each version's headers. The size of a code object tells a build whose objects have other members too. */
static const struct {
    uint64_t code_size;
    PythonLayout layout;
} layouts[] = {
    {176, {BEFORE_3_11, .frame_instruction = 104, .thread_call = PYTHON_ABSENT}},
    {176, {BEFORE_3_11, .frame_instruction = 96, .thread_call = 48}},
    {184,
     {OBJECTS,
      .thread_id = 152,
      .thread_frame = 56,
      .current_frame = 8,
      .thread_call = 56,
      .frame_globals = 8,
      .frame_previous = 48,
      .frame_code = 32,
      .frame_instruction = 56,
      .frame_mark = 68,
      .code_name = 128,
      .code_source = 112,
      .code_lines = 136,
      .code_first_line = 72,
      .code_instructions = 184,
      .ascii_data = 48,
      .wide_data = 72,
      .interpreter_threads = 16,
      .interpreter_runtime = 40,
      .runtime_interpreters = 40}},
    {192,
     {OBJECTS, .thread_id = 136, .thread_frame = 56, .current_frame = 0, .thread_call = PYTHON_ABSENT,
      .frame_globals = 24, .frame_previous = 8, .frame_code = 0, .frame_instruction = 56, .frame_mark = 70,
      .code_name = 128, .code_source = 112, .code_lines = 136, .code_first_line = 68, .code_instructions = 192,
      .ascii_data = 40, .wide_data = 56, .interpreter_threads = 72}},
};

/* Which word of _Py_DebugOffsets has each, in 3.13 and 3.14. */
static const struct {
    uint8_t member, words[LAST_MINOR - FIRST_PUBLISHING_MINOR + 1];
} published[] = {
    {offsetof(PythonLayout, thread_id), {24, 27}},         {offsetof(PythonLayout, thread_frame), {23, 26}},
    {offsetof(PythonLayout, frame_previous), {29, 32}},    {offsetof(PythonLayout, frame_code), {30, 33}},
    {offsetof(PythonLayout, frame_instruction), {31, 34}}, {offsetof(PythonLayout, frame_mark), {33, 36}},
    {offsetof(PythonLayout, code_source), {35, 40}},       {offsetof(PythonLayout, code_name), {37, 42}},
    {offsetof(PythonLayout, code_lines), {38, 43}},        {offsetof(PythonLayout, code_first_line), {39, 44}},
    {offsetof(PythonLayout, code_instructions), {43, 48}}, {offsetof(PythonLayout, item_count), {65, 75}},
    {offsetof(PythonLayout, bytes_data), {66, 76}},        {offsetof(PythonLayout, text_state), {68, 78}},
    {offsetof(PythonLayout, ascii_data), {70, 80}},
};

#define INTERPRETER_NEXT_WORD 8
#define INTERPRETER_THREADS_WORD 9

static uint64_t word_at(const ElfFile *binary, uint64_t address)
{
    return runtime_number_at(binary, address, sizeof(uint64_t));
}

static bool read_published(const ElfFile *binary, uint64_t state, unsigned minor, PythonLayout *layout)
{
    uint64_t cookie = word_at(binary, state), is_free_threaded = word_at(binary, state + 16);
    if (memcmp(&cookie, "xdebugpy", sizeof cookie) != 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(published); i++) {
        uint64_t offset = word_at(binary, state + 8 * (uint64_t)published[i].words[minor - FIRST_PUBLISHING_MINOR]);
        if (offset > PYTHON_OBJECT_BYTES - 24)
            return false;
        ((uint8_t *)layout)[published[i].member] = (uint8_t)offset;
    }
    layout->interpreter_next = (uint16_t)word_at(binary, state + 8 * (uint64_t)INTERPRETER_NEXT_WORD);
    layout->interpreter_threads = (uint16_t)word_at(binary, state + 8 * (uint64_t)INTERPRETER_THREADS_WORD);
    layout->current_frame = PYTHON_ABSENT;
    layout->thread_call = PYTHON_ABSENT;
    layout->frame_globals = layout->frame_previous + 16;
    layout->wide_data = layout->ascii_data + 16;
    layout->text_kind_shift = is_free_threaded && minor >= 14 ? 8 : 2;
    return true;
}

static bool read_layout(const ElfFile *binary, const GElf_Sym *symbols, unsigned minor, PythonLayout *layout)
{
    if (minor < FIRST_MINOR || minor > LAST_MINOR)
        return false;
    if (minor >= FIRST_PUBLISHING_MINOR)
        return read_published(binary, symbols[STATE].st_value, minor, layout);
    *layout = layouts[minor - FIRST_MINOR].layout;
    return word_at(binary, symbols[CODE_TYPE].st_value + TYPE_SIZE_AT) == layouts[minor - FIRST_MINOR].code_size;
}

static int read_facts(ElfFile *binary, RuntimeFacts *facts)
{
    static const char *const names[SYMBOL_COUNT] = {
        [LOOP] = "_PyEval_EvalFrameDefault", [VERSION] = "Py_Version",        [STATE] = "_PyRuntime",
        [CODE_TYPE] = "PyCode_Type",         [SINCE_3_9] = "PyFrame_GetCode", [SINCE_3_10] = "Py_NewRef",
    };
    GElf_Sym symbols[SYMBOL_COUNT];
    runtime_find_symbols(binary, names, SYMBOL_COUNT, symbols);
    uint64_t version = word_at(binary, symbols[VERSION].st_value);
    unsigned major = version ? version >> 24 & 0xff : 3;
    unsigned minor = version >> 16 & 0xff;
    if (!version) /* it is exported from 3.11 */
        minor = symbols[SINCE_3_10].st_value ? 10 : 9;
    bool is_old = !version && !symbols[SINCE_3_9].st_value;
    snprintf(facts->version, sizeof facts->version, is_old ? "before %u.%u" : "%u.%u", major, minor);

    PythonLayout layout = {0};
    if (is_old || major != 3 || !read_layout(binary, symbols, minor, &layout))
        return 0;
    layout.minor = (uint8_t)minor;
    layout.frame_bytes = MAXIMUM(MAXIMUM(layout.frame_previous, layout.frame_code) + 8,
                                 MAXIMUM(layout.frame_instruction + 8, layout.frame_mark + 1));
    layout.frame_bytes = MAXIMUM(layout.frame_bytes, layout.frame_globals + 8);
    layout.dict_keys = layout.item_count + 16;
    layout.code_bytes = MAXIMUM(MAXIMUM(layout.code_name, layout.code_source), layout.code_lines) + 8;
    runtime_set_layout(facts, &layout, sizeof layout);
    return runtime_find_loop(binary, &symbols[LOOP], facts);
}

const Recogniser cpython_recogniser = {.symbol = "_PyEval_EvalFrameDefault", .read_facts = read_facts};
