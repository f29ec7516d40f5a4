#include "process/user_names.h"

#include <inttypes.h>
#include <pthread.h>
#include <pwd.h>

#include "base/io.h"

#define MAX_FILE_BYTES (4 * MIB)

#define MAX_LINE_BYTES (64 * KIB)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Buffer users; /* for each line of the file: the uid, the name, and a NUL */
static _Atomic unsigned version;

static int parse_users(Buffer *text, Buffer *out)
{
    if (!text->size)
        return 0;
    AUTO(free) char *line = malloc(MAX_LINE_BYTES);
    FILE *file = line ? fmemopen(text->bytes, text->size, "r") : NULL;
    if (!file)
        return -ENOMEM;
    struct passwd entry, *found;
    while (fgetpwent_r(file, &entry, line, MAX_LINE_BYTES, &found) == 0) {
        /* These stand for users of NIS, and have no uid of their own. */
        if (*entry.pw_name == '+' || *entry.pw_name == '-' || !*entry.pw_name)
            continue;
        buffer_append(out, &entry.pw_uid, sizeof entry.pw_uid);
        buffer_append(out, entry.pw_name, strlen(entry.pw_name) + 1);
    }
    fclose(file);
    return out->failed ? -ENOMEM : 0;
}

void user_names_read(void)
{
    SCOPED(buffer_release) Buffer text = {0}, parsed = {0};
    int r = io_read_file(USER_NAMES_DIRECTORY "/" USER_NAMES_FILE, MAX_FILE_BYTES, &text);
    if (r < 0 && r != -EFBIG)
        return;
    if (parse_users(&text, &parsed) < 0)
        return;
    pthread_mutex_lock(&lock);
    if (!buffer_equal(&parsed, &users)) {
        parsed = EXCHANGE(users, parsed);
        version++;
    }
    pthread_mutex_unlock(&lock);
}

unsigned user_names_version(void)
{
    return version;
}

void user_names_find(uint32_t uid, char *name, size_t capacity)
{
    snprintf(name, capacity, "%" PRIu32, uid);
    pthread_mutex_lock(&lock);
    for (size_t at = 0; at < users.size;) {
        uid_t own;
        memcpy(&own, users.bytes + at, sizeof own);
        const char *own_name = (const char *)users.bytes + at + sizeof own;
        if (own == uid) {
            snprintf(name, capacity, "%s", own_name);
            break;
        }
        at += sizeof own + strlen(own_name) + 1;
    }
    pthread_mutex_unlock(&lock);
}
