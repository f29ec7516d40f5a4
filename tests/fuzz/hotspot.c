/* The target for a JVM's memory, which an inquirer reads as root, and which its user can fill with anything. */
#include <sys/uio.h>

#include "process/remote_memory.h"
#include "process/runtimes/jvm_places.h"
#include "tests/fuzz/rig.h"
#include "tests/fuzz/targets.h"

#define QUESTION_COUNT 4

/* It starts at the first address that the daemon would read, and zeros follow it. */
static Cursor memory;

/* The linker puts it in place of the real one. */
ssize_t __wrap_process_vm_readv(pid_t pid, const struct iovec *here, unsigned long here_count,
                                const struct iovec *there, unsigned long there_count, unsigned long flags);
ssize_t __wrap_process_vm_readv(UNUSED pid_t pid, const struct iovec *here, UNUSED unsigned long here_count,
                                const struct iovec *there, UNUSED unsigned long there_count, UNUSED unsigned long flags)
{
    uint64_t at = (uintptr_t)there->iov_base - REMOTE_BLOCK_BYTES;
    if (at >= size_of(memory)) {
        errno = EFAULT;
        return -1;
    }
    memset(here->iov_base, 0, here->iov_len);
    memcpy(here->iov_base, memory.at + at, MINIMUM(here->iov_len, size_of(memory) - at));
    return (ssize_t)here->iov_len;
}

/* The memory begins with the variable of each HotSpotSymbol, and then the keys to ask about. */
bool fuzz_hotspot(Cursor input, UNUSED const char *variant)
{
    uint64_t symbols[RUNTIME_MAX_SYMBOLS];
    JvmQuestion questions[QUESTION_COUNT];
    memory = input;
    for (size_t i = 0; i < COUNT_OF(symbols); i++)
        symbols[i] = REMOTE_BLOCK_BYTES + i * sizeof(uint64_t);
    cursor_take(&input, sizeof symbols);
    for (size_t i = 0; i < COUNT_OF(questions); i++)
        questions[i] = (JvmQuestion){.key = cursor_fixed(&input, 8)};

    SCOPED(buffer_release) Buffer answer = {0};
    AUTO(free) Inquiry *inquiry = jvm_places_new(&(JvmEvent){0}, symbols, questions, COUNT_OF(questions));
    jvm_places_methods.run(inquiry, &answer);
    const JvmEvent *event = (const void *)answer.bytes;
    REQUIRE(event_is_valid(&event->header, answer.size));
    size_t named = 0;
    TAIL_EACH(JvmPlace, place, event, event + 1)
        named += place->kind == JVM_PLACE_NAMED;
    return named == COUNT_OF(questions);
}
