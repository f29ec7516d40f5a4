/* Functions as assemblers' users write them: without unwind data, frame pointers or sizes. Each takes a count. */
#define FUNCTION(name) .balign 16; .globl name; .type name, @function; name:
#define SPIN(count) 9: dec count; jnz 9b

    .text

/* It uses the frame pointer for something else. */
FUNCTION(pushes)
    push %rbx
    push %rbp
    sub $0x48, %rsp
    mov %rdi, %rbp
    xor %ebx, %ebx
    SPIN(%rbp)
    add $0x48, %rsp
    pop %rbp
    pop %rbx
    ret

/* The old stack pointer is kept on the new stack. */
FUNCTION(realigns)
    push %rbx
    mov %rsp, %rax
    and $-64, %rsp
    sub $0x100, %rsp
    mov %rax, 0xf8(%rsp)
    xor %eax, %eax
    SPIN(%rdi)
    mov 0xf8(%rsp), %rsp
    pop %rbx
    ret

/* It is kept in a register that only its own helper is known to leave alone. */
FUNCTION(with_helper)
    mov %rsp, %rcx
    and $-32, %rsp
    sub $0x60, %rsp
    call helper
    mov %rcx, %rsp
    ret

FUNCTION(helper)
    SPIN(%rdi)
    ret

FUNCTION(dispatches)
    push %rbx
    push %r12
    mov %rdi, %rbx
    SPIN(%rbx)
    lea 1f(%rip), %rax
    jmp *%rax
1:  SPIN(%rdi)
    pop %r12
    pop %rbx
    ret

FUNCTION(calls_back)
    push %rbp
    sub $0x20, %rsp
    xor %ebp, %ebp
    call called_back@PLT
    add $0x20, %rsp
    pop %rbp
    ret

FUNCTION(ends_in_jump)
    push %rbx
    SPIN(%rdi)
    pop %rbx
    inc %edi
    jmp called_back@PLT

/* It returns to an address that no call has left there. */
FUNCTION(misleads)
    lea 1f(%rip), %rax
    push %rax
    jmp misled
    .skip 16, 0xcc
1:  ret

FUNCTION(misled)
    SPIN(%rdi)
    ret

/* Nothing tells how much it has taken off the stack pointer. */
FUNCTION(computes_its_frame)
    mov $64, %eax
    sub %rax, %rsp
    SPIN(%rdi)
    add %rax, %rsp
    ret

    .section .note.GNU-stack, "", @progbits
