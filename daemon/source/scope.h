/* What is profiled: some processes with their descendants, some cgroup subtrees, or, with neither, the whole system. */
#pragma once

#include "base/array.h"
#include "base/error.h"

#define SCOPE_MAX_PIDS 1024

/* It owns none of its arrays, unless it is a copy. */
typedef struct Scope {
    IdArray pids;
    IntArray cgroup_fds;
    const StringArray *cgroup_paths; /* of those, where they are known; or NULL */
} Scope;

static inline bool scope_is_whole_system(const Scope *scope)
{
    return !scope->pids.count && !scope->cgroup_fds.count;
}

/* Fills a zeroed scope, which is to be released in any case. */
int scope_copy(const Scope *from, Scope *to);
void scope_release(Scope *copy);

/* Checks the limits, that the pids are running processes, and that the descriptors are cgroups. */
int scope_check(const Scope *scope, Error *error);

/* Restarting a service removes its cgroup and makes a new one. Replaces such descriptors, and returns whether it did.
 */
bool scope_follow_cgroups(Scope *scope);

/* Appends a note for each process that has ended and each cgroup that is gone. */
void scope_list_absent(const Scope *scope, StringArray *notes);

/* Returns -ESRCH for a thread that has ended meanwhile. */
typedef int (*ScopeVisit)(void *context, uint32_t pid, uint32_t tid);

/*
 * Visits every thread of the scope's processes and of their descendants. A thread is visited before its children are
 * listed, so whatever `visit` makes hereditary reaches them all. Nothing outside the scope is read.
 */
int scope_each_thread(const Scope *scope, ScopeVisit visit, void *context);

/* Visits every thread of the processes in the scope's cgroups. */
int scope_each_member(const Scope *scope, ScopeVisit visit, void *context);

/* Replaces `pids` with the processes in the scope, as far as they can be read. One may be there twice. */
void scope_list_processes(const Scope *scope, IdArray *pids);
