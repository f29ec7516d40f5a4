/* What the readers of Perl, PHP and Ruby are given, and what they send. */
#pragma once

#include "bpf/runtimes.h"

/* The bytes of each one's RuntimeLayout. They are offsets of members, unless they say otherwise. */
typedef struct PhpLayout {
    __s32 current_frame; /* EG(current_execute_data), from the start of the executable's code */
    __u8 function_length, function_instructions, function_source, function_first_line;
} PhpLayout;

#define RUBY_CLASS_HAS_NO_NAME 0
#define RUBY_CLASS_NAME_IN_TABLE 1 /* 3.1: among its instance variables */
#define RUBY_CLASS_NAME_IN_MEMBER 2

typedef struct RubyLayout {
    __u8 thread_context;
    __u8 frame_bytes;
    __u8 body_lines;          /* insns_info */
    __u8 first_line_shift;    /* 1 if that is a Fixnum */
    __u8 has_length_in_flags; /* of an embedded string */
    __u8 class_naming;        /* one of the three above */
    __u8 singleton_bit;
    __u8 class_name, class_attached;
} RubyLayout;

#define SCRIPT_TEXT_BYTES 512

/* Ruby's table is its index of positions, filled up to SCRIPT_INDEX_BYTES, and then its entries. */
#define SCRIPT_INDEX_BYTES 1024
#define SCRIPT_ENTRIES_BYTES 8192

/* It ends at its size or at a NUL, whichever comes first. A longer one has lost its start, unless it is C's. */
typedef struct ScriptText {
    __u32 size;
    __u8 bytes[SCRIPT_TEXT_BYTES];
} ScriptText;

typedef enum ScriptCodeKind {
    SCRIPT_FUNCTION,
    SCRIPT_CLASS_METHOD, /* Ruby's: of a singleton class */
    SCRIPT_FILE,         /* code outside of any function, which has no name */
} ScriptCodeKind;

/* It precedes the samples that have its key. In Perl and PHP a frame's position is its line, and there is no table. */
typedef struct ScriptCodeRecord {
    RuntimeRecord base;
    __u64 key;
    __u32 uid, kind, first_line;
    __u32 table_bytes;
    ScriptText owner; /* its package or class */
    ScriptText name, source;
    __u32 padding;
    __u8 table[SCRIPT_INDEX_BYTES + SCRIPT_ENTRIES_BYTES]; /* the record ends after what is used */
} ScriptCodeRecord;

_Static_assert(__builtin_offsetof(ScriptCodeRecord, table) % 8 == 0, "a record's size is a multiple of 8");
