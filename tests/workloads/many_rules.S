/* A sound function that is never called, whose unwind table takes some megabytes: each byte has a rule of its own. */
    .text
    .type many_rules, %function
many_rules:
    .cfi_startproc
    .rept 200000
    nop
    .cfi_adjust_cfa_offset 16
    nop
    .cfi_adjust_cfa_offset -16
    .endr
    ret
    .cfi_endproc
    .size many_rules, . - many_rules
    .section .note.GNU-stack, "", %progbits
