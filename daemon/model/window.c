#include "model/window.h"

Window *window_new(void)
{
    Window *window = calloc(1, sizeof *window);
    if (window) {
        window->file_ids = INTERNER_OF(uintptr_t);
        window->entry_ids = INTERNER_OF(WindowKey);
    }
    return window;
}

void window_free(Window *window)
{
    if (!window)
        return;
    ARRAY_EACH(held, &window->files) {
        held->file->references--;
        names_unref(held->names);
    }
    array_release(&window->files);
    array_release(&window->entries);
    interner_release(&window->stacks);
    interner_release(&window->label_sets);
    interner_release(&window->file_ids);
    interner_release(&window->entry_ids);
    free(window);
}

int window_add_file(Window *window, CodeFile *file, uint32_t *ret_index)
{
    uintptr_t address = (uintptr_t)file;
    if (ARRAY_RESERVE(&window->files, window->files.count + 1) < 0)
        return -ENOMEM;
    int r = interner_add(&window->file_ids, &address, sizeof address, ret_index);
    if (r <= 0)
        return r;
    file->references++;
    return ARRAY_PUSH(&window->files, (WindowFile){.file = file});
}

static int add_stack(Window *window, const Stack *stack, uint32_t *ret_id)
{
    WindowFrame frames[STACK_MAX_FRAMES];
    uint32_t file = 0;
    for (size_t i = 0; i < stack->count; i++) {
        const Frame *frame = &stack->frames[i];
        if ((i == 0 || frame->file != frame[-1].file) && window_add_file(window, frame->file, &file) < 0)
            return -ENOMEM;
        frames[stack->count - 1 - i] = (WindowFrame){file, frame->offset};
    }
    return interner_add(&window->stacks, frames, stack->count * sizeof *frames, ret_id);
}

static int add_labels(Window *window, const Sample *sample, WindowKey *key)
{
    static const char overflow[] = LABEL_SERVICE "\0" LABEL_OVERFLOW_VALUE;
    Labels labels = sample->labels;
    if (window->label_sets.count >= WINDOW_MAX_LABEL_SETS &&
        !interner_find(&window->label_sets, labels.bytes, labels.size, &key->labels))
        labels = (Labels){overflow, sizeof overflow};
    else {
        key->pid = sample->process.pid;
        key->process_start_ns = sample->process.start_ns;
    }
    return interner_add(&window->label_sets, labels.bytes, labels.size, &key->labels);
}

int window_add(Window *window, const Sample *sample)
{
    WindowKey key = {.type = sample->type};
    uint32_t id;
    if (add_stack(window, sample->stack, &key.stack) < 0 || add_labels(window, sample, &key) < 0 ||
        ARRAY_RESERVE(&window->entries, window->entries.count + 1) < 0)
        return -ENOMEM;
    int r = interner_add(&window->entry_ids, &key, sizeof key, &id);
    if (r < 0)
        return r;
    if (r > 0)
        window->entries.items[window->entries.count++] = (WindowEntry){.key = key};

    window->entries.items[id].value += sample->value;
    window->entries.items[id].samples++;
    window->samples++;
    window->skipped += sample->skipped;
    return 0;
}

size_t window_memory(const Window *window)
{
    return interner_memory(&window->stacks) + interner_memory(&window->label_sets) +
           interner_memory(&window->entry_ids) + window->entries.count * sizeof(WindowEntry);
}

int window_snapshot(const Window *window, Window **ret)
{
    AUTO(window_free) Window *copy = window_new();
    if (!copy || interner_copy(&window->stacks, &copy->stacks) < 0 ||
        interner_copy(&window->label_sets, &copy->label_sets) < 0 ||
        ARRAY_RESERVE(&copy->entries, window->entries.count) < 0 ||
        ARRAY_RESERVE(&copy->files, window->files.count) < 0)
        return -ENOMEM;

    copy->serial = window->serial;
    copy->start_ns = window->start_ns;
    copy->period_ns = window->period_ns;
    copy->samples = window->samples;
    copy->skipped = window->skipped;
    memcpy(copy->lost, window->lost, sizeof copy->lost);
    ARRAY_EACH(entry, &window->entries)
        copy->entries.items[copy->entries.count++] = *entry;
    ARRAY_EACH(held, &window->files) {
        held->file->references++;
        copy->files.items[copy->files.count++] = (WindowFile){held->file, names_ref(held->file->names)};
    }
    *ret = TAKE(copy);
    return 0;
}
