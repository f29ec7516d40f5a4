/* A sample's labels, from what BPF read with it. Nothing is asked of the process, which may be gone. */
#pragma once

#include "base/interner.h"
#include "decode/event.h"
#include "model/labels.h"
#include "process/commands.h"
#include "process/rename_limit.h"

/* A zeroed one is ready. */
typedef struct Labeler {
    Interner identities, label_sets; /* what samples said, and the labels made of it... */
    IdArray label_set_of;            /* ...for each identity */
    Buffer scratch;
    Commands commands;           /* the source processes fills it */
    RenameLimit *rename_limit;   /* its own; NULL keeps every name */
    unsigned user_names_version; /* that the labels were made with */
} Labeler;

/* A record with room for its cgroup, for labelling a process that has no sample. */
typedef struct ProcessIdentity {
    SampleRecord record;
    char cgroup[SAMPLE_MAX_CGROUP_BYTES];
} ProcessIdentity;

/* Takes a path such as /system.slice/nginx.service. */
void identity_set_cgroup(ProcessIdentity *identity, const char *path);

void labeler_release(Labeler *labeler);

/* The labels last until the next call. */
int labeler_label(Labeler *labeler, const SampleRecord *sample, Labels *ret);

/* A hash of the sample's label service_name. It is never 0. */
uint64_t labeler_service_key(const SampleRecord *sample);
