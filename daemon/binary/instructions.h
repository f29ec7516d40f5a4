/* Machine code, as far as placing probes needs it. Each architecture has a file that decodes it. */
#pragma once

#include "base/array.h"
#include "base/buffer.h"

typedef enum ControlFlow {
    FLOW_ON,
    FLOW_CALL,
    FLOW_RETURN,
    FLOW_JUMP,     /* to its target */
    FLOW_SWITCH,   /* surely through a table of the function's own labels */
    FLOW_INDEXED,  /* through a table of labels or of functions */
    FLOW_IMPORT,   /* through one pointer at a fixed address, as in a PLT */
    FLOW_INDIRECT, /* any other jump */
    FLOW_STOP,
} ControlFlow;

/* Of a jump that depends on more than the flags. */
#define CONDITION_UNKNOWN 0xff

typedef struct Instruction {
    uint64_t address;
    uint64_t target;  /* of FLOW_JUMP; of FLOW_INDEXED, its table if that is known */
    uint64_t operand; /* the fixed address that it reads or takes, or 0 */
    uint8_t size, flow;
    uint8_t condition; /* see Site; or CONDITION_UNKNOWN */
    bool may_go_on;    /* to the next one */
    bool reads_operand;
    bool has_prefix;     /* code may jump past its first byte */
    bool is_transparent; /* it leaves the arguments, the stack and its callers' registers as they are */
    bool can_be_probed, is_emulated;
} Instruction;

typedef ARRAY(Instruction) Instructions;

/* Appends all of `code`, which is loaded at `address`. -EILSEQ unless it is whole instructions. */
int instructions_decode(Cursor code, uint64_t address, Instructions *out);
