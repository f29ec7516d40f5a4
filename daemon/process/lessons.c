#include "process/lessons.h"

void lessons_add(Lessons *lessons, const Lesson *lesson)
{
    size_t kept = 0;
    for (size_t i = lessons->count == RUNTIME_MAX_PROGRAMS; i < lessons->count; i++)
        if (lessons->items[i].program != lesson->program)
            lessons->items[kept++] = lessons->items[i];
    lessons->count = kept;
    if (ARRAY_RESERVE(lessons, kept + 1) == 0)
        lessons->items[lessons->count++] = *lesson;
}
