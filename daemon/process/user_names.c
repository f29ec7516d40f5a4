#include "process/user_names.h"

#include <inttypes.h>
#include <pthread.h>

#include "base/io.h"

#define MAX_FILE_BYTES (4 * MIB)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Buffer passwd;
static _Atomic unsigned version;

void user_names_read(void)
{
    SCOPED(buffer_release) Buffer text = {0};
    int r = io_read_file(USER_NAMES_DIRECTORY "/" USER_NAMES_FILE, MAX_FILE_BYTES, &text);
    if (r < 0 && r != -EFBIG)
        return;
    pthread_mutex_lock(&lock);
    if (!buffer_equal(&text, &passwd)) {
        text = EXCHANGE(passwd, text);
        version++;
    }
    pthread_mutex_unlock(&lock);
}

unsigned user_names_version(void)
{
    return version;
}

/* A line is NAME:PASSWORD:UID:..., and ends at `end`. Returns the length of the name if it has that uid, and else 0. */
static size_t name_length_for(const char *line, const char *end, const char *uid)
{
    const char *name_end = memchr(line, ':', (size_t)(end - line));
    if (!name_end)
        return 0;
    const char *password_end = memchr(name_end + 1, ':', (size_t)(end - name_end - 1));
    if (!password_end)
        return 0;
    const char *rest = string_after(password_end + 1, uid);
    return rest && *rest == ':' ? (size_t)(name_end - line) : 0;
}

void user_names_find(uint32_t uid, char *name, size_t capacity)
{
    snprintf(name, capacity, "%" PRIu32, uid);
    pthread_mutex_lock(&lock);
    for (const char *line = buffer_text(&passwd); *line;) {
        const char *end = strchrnul(line, '\n');
        size_t length = name_length_for(line, end, name);
        if (length) {
            snprintf(name, capacity, "%.*s", (int)length, line);
            break;
        }
        line = *end ? end + 1 : end;
    }
    pthread_mutex_unlock(&lock);
}
