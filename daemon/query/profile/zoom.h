/* The part of a profile that a zoomed flame graph shows. */
#pragma once

#include "model/profile/profile.h"
#include "profd.pb-c.h"

/* Keeps the samples below the flags' `zoom`. It comes after --hide and --frames, and before --invert. 0 or -ENOMEM. */
int profile_keep_zoomed(Profile *profile, const Profd__Query *flags);
