/* Labels as the repeated field of a message. Its items have a name and a value, which point into the labels. */
#pragma once

#include "model/labels.h"

#define LABEL_LIST_MOST 128

#define LABEL_LIST(Type)                                                                                               \
    struct {                                                                                                           \
        Type items[LABEL_LIST_MOST], *pointers[LABEL_LIST_MOST];                                                       \
        size_t count;                                                                                                  \
    }

#define LABEL_LIST_ADD(list, init, label_name, text)                                                                   \
    do {                                                                                                               \
        if ((list)->count == LABEL_LIST_MOST)                                                                          \
            break;                                                                                                     \
        init((list)->pointers[(list)->count] = &(list)->items[(list)->count]);                                         \
        (list)->items[(list)->count].name = (char *)(label_name);                                                      \
        (list)->items[(list)->count++].value = (char *)(text);                                                         \
    } while (0)
