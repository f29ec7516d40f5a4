/* What the reader of CPython's frames (python.h) is given, and what it sends. A frame's position is an instruction. */
#pragma once

#include "bpf/runtimes.h"

#define PYTHON_OBJECT_BYTES 256 /* every member that is read lies within so many bytes of its object's start */
#define PYTHON_ABSENT 0xff

/* The bytes of a RuntimeLayout: offsets of members. */
typedef struct PythonLayout {
    __u8 minor; /* of the version */
    __u8 thread_id, thread_frame;
    __u8 current_frame; /* in what thread_frame points to; or PYTHON_ABSENT if that is the frame itself */
    __u8 thread_call;   /* points into the native frame of the interpreter's innermost call; or PYTHON_ABSENT */
    __u8 frame_bytes, frame_previous, frame_code, frame_instruction, frame_globals;
    __u8 frame_mark; /* 3.11: is_entry; later: owner */
    __u8 code_bytes, code_name, code_source, code_lines, code_first_line, code_instructions;
    __u8 item_count; /* of bytes, of a string, and from 3.11 of a code object */
    __u8 dict_keys;
    __u8 bytes_data, text_state, text_kind_shift, ascii_data, wide_data;
    __u8 interpreter_runtime, runtime_interpreters; /* up to 3.11 */
    __u16 interpreter_next, interpreter_threads;
} PythonLayout;

_Static_assert(sizeof(PythonLayout) <= RUNTIME_LAYOUT_BYTES, "a RuntimeLayout has room for it");

#define PYTHON_TEXT_BYTES 512
#define PYTHON_MAX_LINE_BYTES 8192

typedef struct PythonText {
    __u16 size, width; /* in bytes: of all, and of each character */
    __u8 bytes[PYTHON_TEXT_BYTES];
} PythonText;

/* It precedes the samples that have its key. Longer texts have lost their start, and a longer table its end. */
typedef struct PythonCodeRecord {
    RuntimeRecord base;
    __u64 key;
    __u32 uid, first_line, minor, line_bytes;
    PythonText name, source;
    PythonText module;                 /* the first of its globals, if that is text. In a module it is __name__ */
    __u8 lines[PYTHON_MAX_LINE_BYTES]; /* the record ends after those that are used */
} PythonCodeRecord;
