/* What a process that poses as a language runtime can make the daemon read and keep. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>

#include "decode/event_check.h"
#include "decode/runtimes/jvm_layout.h"
#include "process/binaries.h"

#define QUESTION_COUNT 2048
#define DEPTH 60
#define CODE_BYTES 4096

/* This process's own memory serves as the JVM's: one compiled method, which has inlined itself at every address. */
typedef struct Fake {
    uint64_t members[JVM_MEMBER_COUNT]; /* of every structure at once */
    uint64_t self;
    uint8_t segment_map, scopes[2 * DEPTH + 1];
    char symbol[1000];
    uint8_t code[CODE_BYTES];
} Fake;

static _Alignas(REMOTE_BLOCK_BYTES) Fake fake;

static JvmLayout make_jvm(char last_letter)
{
    uint64_t self = (uintptr_t)&fake;
    JvmLayout layout = {.interpreter_start = 1,
                        .heaps = {{self, self + sizeof fake, (uintptr_t)&fake.segment_map, 20}},
                        .major = 17,
                        .pc_desc_size = 1,
                        .pool_size = offsetof(Fake, self)};
    fake = (Fake){.members = {[BLOB_NAME] = (uintptr_t) "nmethod",
                              [BLOB_SIZE] = sizeof fake,
                              [BLOB_CODE] = (uintptr_t)fake.code,
                              [BLOCK_USED] = 1,
                              [COMPILED_METHOD] = self,
                              [COMPILED_SCOPES] = (uintptr_t)fake.scopes,
                              [COMPILED_DEPENDENCIES] = 1,
                              [COMPILED_METADATA] = offsetof(Fake, self),
                              [PC_OFFSET] = 100,
                              [PC_SCOPE] = 1,
                              [METHOD_CONSTANT] = self,
                              [CONSTANT_POOL] = self,
                              [POOL_HOLDER] = self,
                              [CLASS_NAME] = self,
                              [SYMBOL_LENGTH] = sizeof fake.symbol},
                  .self = self};
    for (size_t member = 0; member <= COMPILED_METADATA; member++) {
        layout.members[member].offset = (uint16_t)(member * sizeof(uint64_t));
        layout.members[member].size = sizeof(uint64_t);
    }
    layout.members[SYMBOL_BODY].offset = offsetof(Fake, symbol);
    for (size_t at = 1; at < sizeof fake.scopes; at += 2) {
        fake.scopes[at] = at + 2 < sizeof fake.scopes ? (uint8_t)(at + 2) : 0;
        fake.scopes[at + 1] = 1;
    }
    memset(fake.symbol, 'a', sizeof fake.symbol);
    fake.symbol[sizeof fake.symbol - 1] = last_letter;
    return layout;
}

/* Gives the number of places in the answer, each of which has to have so many names. */
static size_t ask(const JvmLayout *known, uint16_t name_count, Buffer *answer)
{
    SCOPED(buffer_release) Buffer request = {0}, report = {0};
    MachineFacts facts = {0};
    memcpy(&facts, known, sizeof *known);
    buffer_append(&request, &facts, sizeof facts);
    for (size_t i = 0; i < QUESTION_COUNT; i++)
        buffer_append(&request, &(PlaceQuestion){.key.address = (uintptr_t)&fake.code[99]}, sizeof(PlaceQuestion));
    SCOPED(fd_close) int memory_fd = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    assert_int_equal(places_answer(&jvm_parser, memory_fd, cursor_over(request.bytes, request.size), &report), 0);

    MemoryAnswer parsed = {runtime_answer_begin(RUNTIME_HOTSPOT, (ProgramKey){0}, 0), MEMORY_PARSED};
    event_append(answer, &parsed, sizeof parsed, report.bytes, report.size);
    const PlaceEvent *event = (const void *)answer->bytes;
    assert_true(event_is_valid((const Event *)event, answer->size));
    assert_int_equal(event->report.finding, MACHINE_READ);
    size_t count = 0;
    TAIL_EACH(PlaceAnswer, place, event, event + 1) {
        assert_int_equal(place->frame_count, name_count);
        count++;
    }
    return count;
}

TEST(long_names_in_deep_inlining_make_no_huge_answer)
{
    SCOPED(buffer_release) Buffer answer = {0};
    JvmLayout jvm = make_jvm('a');
    assert_in_range(ask(&jvm, DEPTH, &answer), 10, 25);
    assert_in_range(answer.size, MIB, 3 * MIB);
}

TEST(names_that_are_read_and_then_refused_count_as_work)
{
    SCOPED(buffer_release) Buffer answer = {0};
    JvmLayout jvm = make_jvm('\n');
    assert_in_range(ask(&jvm, 0, &answer), 10, QUESTION_COUNT / 2);
}

static CodeFile *add_function(Binaries *binaries, size_t number, int length)
{
    char name[NAMES_MAX_LENGTH];
    snprintf(name, sizeof name, "%0*zu", length, number);
    return binaries_function(binaries, "[jit]", 1000, name, "");
}

/* The sanitizer has an allocator of its own, and then this is 0. */
static size_t allocated_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

TEST(the_names_of_functions_are_capped_until_some_fall_idle)
{
    for (int length = 8; length < NAMES_MAX_LENGTH; length *= 250) {
        Binaries *binaries = binaries_new(&(BinariesOptions){0});
        size_t count = 0, before = allocated_bytes();
        while (count < GIB / NAMES_MAX_LENGTH && add_function(binaries, count, length))
            count++;
        assert_in_range(count, 25000, 64 * MIB / (sizeof(Binary) + (size_t)length));
        assert_in_range(allocated_bytes() - before, 0, 66 * MIB);
        assert_non_null(add_function(binaries, 0, length));
        assert_non_null(strstr(binaries_problems(binaries)->items[0], "64 MiB"));
        binaries_sweep(binaries);
        binaries_sweep(binaries);
        assert_non_null(add_function(binaries, count, length));
        binaries_free(binaries);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_names_in_deep_inlining_make_no_huge_answer),
        cmocka_unit_test(names_that_are_read_and_then_refused_count_as_work),
        cmocka_unit_test(the_names_of_functions_are_capped_until_some_fall_idle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
