/* From a symbol to the name that a programmer wrote. */
#pragma once

#include "base/buffer.h"

/*
 * Replaces `out` with the bare name: C++ and Rust demangled, without parameters or hash, and without a symbol version
 * or the suffixes that compilers give to a function's clones and parts.
 */
void demangle(const char *symbol, Buffer *out);
