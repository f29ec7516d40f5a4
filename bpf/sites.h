/*
 * The places in a file where a probe may stand, as a worker finds them. It is given probe specs, one a line, each a
 * ProbeSpecKind and then a name. It answers with Sites, each followed by its text.
 */
#pragma once

#include <linux/types.h>

typedef enum ProbeSpecKind {
    PROBE_SPEC_TIMED = 't', /* the entries and exits of a function, by any form of its name. Its absence is a refusal */
    PROBE_SPEC_RETURNS = 'r',  /* the entry and the return instructions of a symbol, if it is there */
    PROBE_SPEC_ENTRY = 'e',    /* only the entry */
    PROBE_SPEC_UNFOLDED = 'u', /* likewise, and no other function may have its address */
    PROBE_SPEC_MARKS = 'm',    /* all those of client/profd.h; it has no name */
} ProbeSpecKind;

/* What happens at one instruction happens in this order. */
typedef enum SiteKind {
    SITE_ENTRY,
    SITE_MARK_BEGIN, /* the text is the mark's name */
    SITE_MARK_END,   /* likewise; that of a scope has none */
    SITE_AGAIN,      /* a jump back to the entry, which is no new call */
    SITE_EXIT,
    SITE_REFUSAL, /* no place: the text says why the probe spec has none */
    SITE_KIND_COUNT,
} SiteKind;

enum {
    SITE_IS_STEPPED = 1 << 0,  /* the kernel cannot emulate the instruction, and so traps twice */
    SITE_IS_BORROWED = 1 << 1, /* in code that the function jumps to, and that others may call */
    SITE_JUMPS_AWAY = 1 << 2,  /* an exit by a jump that cannot be followed */
    SITE_IS_IN_GO = 1 << 3,
    SITE_IS_SCOPED = 1 << 4,     /* a mark of PROFD_SPAN */
    SITE_RETURNS_FIRST = 1 << 5, /* an exit by a jump to a function that returns its first argument */
};

#define SITE_MAX_TEXT_BYTES 1024

typedef struct Site {
    __u32 offset, probe_spec;
    __u8 kind, flags;
    __u8 condition; /* of a jump, for arch_jump_is_taken; 0 for none */
    __u8 padding[3];
    __u16 text_bytes; /* with a NUL, and more of them up to a multiple of 4; or 0 */
} Site;
