/*
 * Reads the frames of a PHP that is not built for threads. Its globals lie in the executable, and point to a list of
 * zend_execute_data, in which built-in functions have frames too. The members are those of Zend/zend_compile.h.
 */
#pragma once

#include "bpf/script.h"

typedef struct PhpFrame {
    __u64 instruction, call, result, function, object[2], previous;
} PhpFrame;

/* The start of a zend_function. */
typedef struct PhpFunction {
    __u8 type;
    __u64 name, class;
} PhpFunction;

#define PHP_BUILT_IN_FUNCTION 1
#define PHP_USER_FUNCTION 2
#define PHP_EVALUATED_CODE 4

#define PHP_FUNCTION_BYTES 256
#define PHP_CLASS_NAME_AT 8
#define PHP_TEXT_HASH_AT 8
#define PHP_TEXT_SIZE_AT 16
#define PHP_TEXT_BYTES_AT 24
#define PHP_INSTRUCTION_BYTES 32
#define PHP_INSTRUCTION_LINE_AT 24

typedef struct php_scratch {
    ScriptWalk script;
    __u64 next;
    PhpFrame frame;
    union {
        PhpFunction head;
        __u8 bytes[PHP_FUNCTION_BYTES + 8];
    } function;
} PhpWalk;

static __always_inline const PhpLayout *php_layout(const Reader *reader)
{
    return (const PhpLayout *)reader->tail->layout.bytes;
}

/* PHP has hashed nearly every name. So the workers of one pool share keys, and an address may be used again. */
static __always_inline __u64 php_mix_text(const Reader *reader, int is_other, __u64 hash, __u64 text)
{
    __u64 of_text = text ? reader_word(reader, is_other, text + PHP_TEXT_HASH_AT) : 0;
    return reader_mix(hash, of_text ?: text);
}

static __always_inline void php_copy_text(const Reader *reader, int is_other, ScriptText *to, __u64 text)
{
    script_copy_text(reader, is_other, to, text + PHP_TEXT_BYTES_AT,
                     reader_word(reader, is_other, text + PHP_TEXT_SIZE_AT));
}

/* Of the function that has just been read. A built-in one has no source. */
static __always_inline __u64 php_key_of(const Reader *reader, int is_other, __u64 source, __u32 first_line)
{
    PhpWalk *walk = reader->scratch;
    const PhpFunction *function = &walk->function.head;
    __u64 class_name = function->class ? reader_word(reader, is_other, function->class + PHP_CLASS_NAME_AT) : 0;
    __u64 hash = php_mix_text(reader, is_other, first_line, function->name);
    hash = php_mix_text(reader, is_other, hash, class_name);
    __u64 key = script_key(reader, php_mix_text(reader, is_other, hash, source));
    if (!script_wants_code(reader, key, function->name ? SCRIPT_FUNCTION : SCRIPT_FILE))
        return key;

    ScriptCodeRecord *record = &walk->script.record;
    record->first_line = first_line;
    php_copy_text(reader, is_other, &record->owner, class_name);
    php_copy_text(reader, is_other, &record->name, function->name);
    php_copy_text(reader, is_other, &record->source, source);
    if (record->name.size || (!function->name && record->source.size))
        script_send_code(reader, RUNTIME_PHP);
    return key;
}

/* The innermost function's instruction is mostly in a register, and its frame may have an earlier one, or none. */
static __always_inline __u64 php_line_of(const Reader *reader, int is_other)
{
    const PhpWalk *walk = reader->scratch;
    const PhpLayout *layout = php_layout(reader);
    __u64 first = READER_MEMBER(__u64, walk->function.bytes, layout->function_instructions);
    __u64 bytes = (__u64)READER_MEMBER(__u32, walk->function.bytes, layout->function_length) * PHP_INSTRUCTION_BYTES;
    __u64 instruction = reader->sample->state.registers[ARCH_PHP_OPLINE];
    if (walk->script.count || instruction - first >= bytes)
        instruction = walk->frame.instruction;
    if (instruction - first >= bytes || (instruction - first) % PHP_INSTRUCTION_BYTES)
        return RUNTIME_NO_POSITION;
    return (__u32)reader_word(reader, is_other, instruction + PHP_INSTRUCTION_LINE_AT);
}

/* A ReaderStep that reads one frame. Generators and fibers link in some that have no function, or none with a name. */
static __always_inline long php_step(__u32 index, const Reader *reader, int is_other)
{
    PhpWalk *walk = reader->scratch;
    const PhpLayout *layout = php_layout(reader);
    const PhpFunction *function = &walk->function.head;
    walk->script.is_whole = !walk->next;
    if (!walk->next || script_must_stop(reader, is_other, index) ||
        reader_copy(reader, is_other, &walk->frame, sizeof walk->frame, walk->next))
        return 1;
    walk->next = walk->frame.previous;
    if (!walk->frame.function)
        return 0;
    if (reader_copy(reader, is_other, &walk->function, sizeof *function, walk->frame.function))
        return 1;

    __u64 source = 0, line = RUNTIME_NO_POSITION;
    __u32 first_line = 0;
    if (function->type == PHP_USER_FUNCTION || function->type == PHP_EVALUATED_CODE) {
        if (reader_read(reader, is_other, &walk->function, layout->function_first_line + sizeof first_line,
                        PHP_FUNCTION_BYTES, walk->frame.function))
            return 1;
        source = READER_MEMBER(__u64, walk->function.bytes, layout->function_source);
        first_line = READER_MEMBER(__u32, walk->function.bytes, layout->function_first_line);
        line = php_line_of(reader, is_other);
    } else if (function->type != PHP_BUILT_IN_FUNCTION || !function->name)
        return function->type > PHP_BUILT_IN_FUNCTION;
    script_push(reader, php_key_of(reader, is_other, source, first_line), line, 0);
    return 0;
}

READER_DEFINE_STEP(php_step)

static __always_inline void php_walk(Reader *reader, int is_other)
{
    PhpWalk *walk = reader->scratch;
    script_begin(reader);
    walk->next = reader_word(reader, is_other, reader_program_start(reader) + php_layout(reader)->current_frame);
    reader_loop(reader, 2 * RUNTIME_MAX_FRAMES + 1, READER_STEP(php_step, is_other));
    script_end(reader);
}
