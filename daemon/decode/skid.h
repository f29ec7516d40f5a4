/* Corrects the stack of a CPU event whose exact instruction is known. */
#pragma once

#include "model/stack.h"

/*
 * An interrupt comes some way after the instruction that it is about. This makes `exact` the stack's leaf, and keeps
 * the callers only if its function is still on the stack. Otherwise they become `truncated`.
 */
void stack_move_leaf(Stack *stack, Frame exact, CodeFile *truncated);
