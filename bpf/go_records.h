/* What the reader of Go's labels (go.h) is given, and how it fills a tail. */
#pragma once

#include "bpf/runtimes.h"

/* The bytes of a RuntimeLayout. */
typedef struct GoLayout {
    __u16 goroutine_labels; /* the offset of that member */
    __u16 has_list;         /* from Go 1.24 they are a slice, and before that a map */
} GoLayout;

#define GO_MOST_LABELS 8

/* A tail is a row of these. Longer texts have lost their end. */
typedef struct GoLabel {
    __u32 name_size, value_size;
    char name[64], value[128];
} GoLabel;

#define GO_LABEL_WORDS (sizeof(GoLabel) / sizeof(__u64))
