/*
 * How long a group of threads waits for each wakeup. A plain mean would be that of its sleepiest thread: one that is
 * woken once a minute has as much waiting time as one that is woken a million times. So a group has the means of its
 * typical thread, which is the one with the median wakeup when its threads are in the order of their mean waits.
 */
#pragma once

#include "model/profile/profile.h"

/* Of the threads that have the same labels. */
typedef struct ThreadWait {
    uint32_t group; /* for the caller to set */
    uint64_t wakeups, blocked_ns, runnable_ns;
} ThreadWait;

/* A zeroed one is empty. */
typedef struct ThreadWaits {
    Interner label_sets;
    ARRAY(ThreadWait) all;
} ThreadWaits;

void thread_waits_release(ThreadWaits *threads);

/* Takes profiles of the types wakeups and thread_time, with all their labels. 0 or -ENOMEM. */
int thread_waits_sum(ThreadWaits *threads, const Profile *wakeups, const Profile *times);

Labels thread_waits_labels(const ThreadWaits *threads, uint32_t id);

/* Leaves one for each group that has wakeups. */
void thread_waits_keep_typical(ThreadWaits *threads);

/* The marker that is a sample's stack in thread_time. A profile without stacks is all run time. */
const char *thread_state_of(const Profile *profile, const TallyItem *sample);
