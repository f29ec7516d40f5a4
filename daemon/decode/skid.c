#include "decode/skid.h"

/* The interrupt is at most a few hundred instructions late. A match further out would be another call. */
#define SKID_MOST_FRAMES 4

static uint32_t function_of(Frame frame)
{
    NamedPlace place;
    names_lookup(frame.file->names, frame.offset, &place);
    return place.function_start;
}

void stack_move_leaf(Stack *stack, Frame exact, CodeFile *truncated)
{
    uint32_t function = function_of(exact);
    size_t user = 0;
    while (user < stack->count && exact.file->kind != FILE_KERNEL && stack->frames[user].file->kind == FILE_KERNEL)
        user++;
    for (size_t at = user; at < MINIMUM(stack->count, user + SKID_MOST_FRAMES); at++)
        if (stack->frames[at].file == exact.file && function_of(stack->frames[at]) == function) {
            stack->count -= at;
            memmove(stack->frames, stack->frames + at, stack->count * sizeof *stack->frames);
            stack->frames[0] = exact;
            return;
        }
    stack->count = 0;
    stack_push(stack, exact.file, exact.offset);
    stack_push(stack, truncated, FRAME_NO_OFFSET);
}
