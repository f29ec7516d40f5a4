/* Whose code each name of a call tree is. */
#pragma once

#include "model/profile/calltree.h"

/* Beside the values of FrameOwner: a label's value, or a note such as [truncated]. */
#define OWNED_BY_NO_ONE (OWNED_BY_APPLICATION + 1)

/* One for each of the tree's names, or NULL without memory. Functions of one name have the owner of the first. */
uint8_t *calltree_find_owners(const CallTree *tree, const Profile *profile, bool with_lines);
