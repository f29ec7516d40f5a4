/* Changes that libFuzzer's own would seldom make. Each returns the new size, and follows from its seed alone. */
#pragma once

#include "base/macros.h"

typedef size_t Mutation(uint8_t *bytes, size_t size, size_t capacity, unsigned seed);

/* libFuzzer's own. */
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);

/* These put a number from the edge of some range in place of one in digits, a little-endian one, and a varint. */
Mutation mutate_digits, mutate_word, mutate_varint;

/* Changes one section or table, and moves nothing: little would be read after a byte that was added. */
Mutation mutate_elf;

/* Changes one field of a protobuf message, and the lengths of those around it. */
Mutation mutate_proto;
