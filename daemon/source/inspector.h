/* The live Host: answers the tracker's questions from this machine, through inquirers where they may block. */
#pragma once

#include "process/resolver.h"

typedef struct Inspector Inspector;

/* Receives each answer on the event loop, and takes over `fd`. */
typedef void (*InspectorDeliver)(void *context, const Event *event, int fd);

typedef struct InspectorOptions {
    Pool *readers;
    Jobs *jobs;
    int layouts_fd; /* see bpf_loader_layouts_fd */
    InspectorDeliver deliver;
    void *context;
} InspectorOptions;

Inspector *inspector_new(const InspectorOptions *options);

/* Answers that are still on their way are dropped. */
void inspector_free(Inspector *inspector);

Host *inspector_host(Inspector *inspector);

/* Delivers the vDSO and the kernel's symbols. */
void inspector_send_images(Inspector *inspector);

/* The CPU time that finding and delivering answers has taken. */
uint64_t inspector_spent_ns(const Inspector *inspector);
