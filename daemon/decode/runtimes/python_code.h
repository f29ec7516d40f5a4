/* What BPF has copied of a Python code object: its texts, and its table of lines. */
#pragma once

#include "base/buffer.h"
#include "bpf/python_records.h"

/* Whether it is a PythonCodeRecord that is safe to read. */
bool python_code_is_valid(const RuntimeRecord *record);

/* Appends it as UTF-8. */
void python_text_decode(const PythonText *text, Buffer *out);

/*
 * Appends a function's name with its module's before it: json.decoder.JSONDecoder.decode, json.loads. `source` is the
 * path of its file. `imported_as` is what may be the module's __name__, and counts only if it fits that path.
 */
void python_name_qualify(const char *name, const char *source, const char *imported_as, Buffer *out);

/* Whether code with this source was compiled from a string, and not from a file. */
bool python_source_is_generated(const char *source);

/* The line of the instruction with this number in Python 3.`minor`; 0 if the table does not have it. */
uint32_t python_line_of(Cursor table, unsigned minor, uint32_t first_line, uint32_t instruction);
