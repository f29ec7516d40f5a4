#include "source/polling/sysfs.h"

#include <stdarg.h>

#include "base/io.h"

#define MAX_ENTRIES 8192 /* of one directory */

Path path_of(const char *format, ...)
{
    Path path;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    return path;
}

ShortText sysfs_text(const char *directory, const char *name)
{
    return gauge_read_text(path_of("%s/%s", directory, name).text);
}

ShortText sysfs_uevent(const char *directory, const char *key)
{
    SCOPED(buffer_release) Buffer text = {0};
    ShortText found = {""};
    io_read_file(path_of("%s/uevent", directory).text, 64 * KIB, &text);
    char *rest = (char *)text.bytes;
    for (const char *line, *value; (line = strsep(&rest, "\r\n"));)
        if ((value = string_after(line, key)) && *value == '=')
            snprintf(found.text, sizeof found.text, "%s", value + 1);
    return found;
}

static int by_version(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

void sysfs_list(const char *directory, const char *prefix, StringArray *paths)
{
    AUTO(closedir) DIR *entries = opendir(directory);
    for (const struct dirent *entry; entries && paths->count < MAX_ENTRIES && (entry = readdir(entries));) {
        const char *rest = string_after(entry->d_name, prefix);
        if (rest && (*prefix ? *rest >= '0' && *rest <= '9' : *rest != '.'))
            strings_push(paths, path_of("%s/%s", directory, entry->d_name).text);
    }
    ARRAY_SORT(paths, by_version);
}

bool place_add_input(GaugeDirectory place, const GaugeType *type, const char *name, GaugeInput input)
{
    Path path = path_of("%s/%s", place.directory, name);
    SCOPED(buffer_release) Buffer labels = {0};
    buffer_append(&labels, place.more.bytes, place.more.size);
    for (size_t i = 0; i < COUNT_OF(place.labels) && place.labels[i][0]; i++)
        labels_add(&labels, place.labels[i][0], place.labels[i][1]);
    input.path = path.text;
    if (labels.failed || access(path.text, R_OK) < 0)
        return false;
    gauges_add(place.gauges, type, labels_in(&labels), input);
    return true;
}

bool place_add(GaugeDirectory place, const GaugeType *type, const char *name)
{
    return place_add_input(place, type, name, (GaugeInput){0});
}
