/* A document's spans, samples and counters' points, which are collected in any order and delivered in that of time. */
#pragma once

#include "import/chrome/document.h"

typedef enum ItemKind {
    ITEM_SAMPLE,
    ITEM_SPAN,
    ITEM_POINT,
} ItemKind;

typedef struct Item {
    int64_t time_ns, duration_ns; /* a point starts at its time, and the others end with it */
    const ChromeEvent *event;     /* which has its process, its thread and, but for a sample, its name */
    union {
        struct {
            uint32_t node, samples;
        };
        SpanState state;
    };
    uint32_t track; /* of a span */
    ItemKind kind;
} Item;

/* Node 0 is no frame, and the end of every stack. This one stands for any that a profile names and lacks. */
#define NODE_MISSING 1

typedef struct StackNode {
    Frame frame;
    uint32_t parent;
} StackNode;

/* Set the first two members, and zero the rest. A failure is left in the import. */
typedef struct Items {
    Import *import;
    Document *document;
    ARRAY(Item) all;
    ARRAY(StackNode) nodes;
    Interner tracks;
} Items;

static inline void items_add(Items *items, Item item)
{
    if (ARRAY_PUSH(&items->all, item) < 0)
        items->import->failure = -ENOMEM;
}

/* The first adds the spans and the points. Each sorts its part of the document. */
void items_add_events(Items *items);
int items_add_samples(Items *items, Error *error);

/* It has no file for the root, which is no frame. */
Frame items_frame_of(const Items *items, const V8Node *node);

/* Delivers a document that is a heap profile, which has no times and so needs no items. */
int heap_profile_deliver(const Items *items, Error *error);
