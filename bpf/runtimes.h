/* What is known of a language runtime from its file, and what BPF tells of Python's frames. */
#pragma once

#include "bpf/record.h"

typedef enum RuntimeKind {
    RUNTIME_NONE,
    RUNTIME_CPYTHON,
    RUNTIME_HOTSPOT,
    RUNTIME_V8,
} RuntimeKind;

#define PYTHON_OBJECT_BYTES 256 /* every member that is read lies within so many bytes of its object's start */
#define PYTHON_ABSENT 0xff

/* Offsets of members. */
typedef struct PythonLayout {
    __u8 minor; /* 0 if the version is not known */
    __u8 id;    /* tells layouts apart */
    __u8 thread_id, thread_frame;
    __u8 current_frame; /* in what thread_frame points to; or PYTHON_ABSENT if that is the frame itself */
    __u8 thread_call;   /* points into the native frame of the interpreter's innermost call; or PYTHON_ABSENT */
    __u8 frame_bytes, frame_previous, frame_code, frame_instruction, frame_globals;
    __u8 frame_mark; /* 3.11: is_entry; later: owner */
    __u8 code_bytes, code_name, code_source, code_lines, code_first_line, code_instructions;
    __u8 item_count; /* of bytes, of a string, and from 3.11 of a code object */
    __u8 dict_keys;
    __u8 bytes_data, text_state, text_kind_shift, ascii_data, wide_data;
} PythonLayout;

#define RUNTIME_MAX_LOOP_PARTS 8
#define RUNTIME_MAX_SYMBOLS 11

typedef struct RuntimeRange {
    __u32 start, end;
} RuntimeRange;

/* HotSpot's exported variables that describe its own structures. */
typedef enum HotSpotSymbol {
    HOTSPOT_FIELDS,
    HOTSPOT_FIELD_STRIDE,
    HOTSPOT_FIELD_OWNER,
    HOTSPOT_FIELD_NAME,
    HOTSPOT_FIELD_TYPE,
    HOTSPOT_FIELD_OFFSET,
    HOTSPOT_FIELD_ADDRESS,
    HOTSPOT_TYPES,
    HOTSPOT_TYPE_STRIDE,
    HOTSPOT_TYPE_NAME,
    HOTSPOT_TYPE_SIZE,
} HotSpotSymbol;

typedef struct RuntimeFacts {
    __u32 kind;
    char version[20];
    PythonLayout python;
    __u8 padding[3];
    RuntimeRange loop[RUNTIME_MAX_LOOP_PARTS]; /* the interpreter's function and its cold parts, as file offsets */
    __u32 symbols[RUNTIME_MAX_SYMBOLS];        /* like the file offsets of code: they count from the same address */
} RuntimeFacts;

#define PYTHON_MAX_FRAMES 1024
#define PYTHON_MAX_PROGRAMS 512

/* A frame is its code's key, or 0 if that could not be read; these flags; and the number of its instruction. */
#define PYTHON_KEY_SHIFT 20
#define PYTHON_ENTRY (1u << 19) /* the interpreter's function was called for it */
#define PYTHON_NO_INSTRUCTION (PYTHON_ENTRY - 1)

/* Stands for a call of the interpreter that has no frame left, but may still run destructors. */
#define PYTHON_EMPTY_CALL (1ull << PYTHON_KEY_SHIFT | PYTHON_ENTRY)

/* BPF tells of a code object again when it is first seen in each stretch of 2^this ns. */
#define PYTHON_EPOCH_BITS 35

#define PYTHON_TEXT_BYTES 512
#define PYTHON_MAX_LINE_BYTES 8192

typedef struct PythonText {
    __u16 size, width; /* in bytes: of all, and of each character */
    __u8 bytes[PYTHON_TEXT_BYTES];
} PythonText;

/* It precedes the samples that have its key. Longer texts have lost their start, and a longer table its end. */
typedef struct PythonCodeRecord {
    RecordHeader header;
    __u64 key;
    __u32 uid, first_line, minor, line_bytes;
    PythonText name, source;
    PythonText module;                 /* the first of its globals, if that is text. In a module it is __name__ */
    __u8 lines[PYTHON_MAX_LINE_BYTES]; /* the record ends after those that are used */
} PythonCodeRecord;
