/* BPF's reader of Python's frames, run on the host against the saved state of a thread. */
#include "tests/unit/unit.h"

#include "bpf/python.h"
#include "decode/event_check.h"
#include "decode/runtimes/python_code.h"

#define STATE_ADDRESS 0x100000
#define OBJECT_SLOT_BYTES 512
#define THREAD_ADDRESS STATE_ADDRESS
#define FIRST_OBJECT_ADDRESS (STATE_ADDRESS + 4096)

/* The state is laid out as in CPython 3.12, whose headers give these offsets. */
static const PythonLayout layout = {
    .minor = 12,
    .thread_id = 136,
    .thread_frame = 56,
    .current_frame = 0,
    .thread_call = PYTHON_ABSENT,
    .frame_bytes = 71,
    .frame_previous = 8,
    .frame_code = 0,
    .frame_instruction = 56,
    .frame_globals = 24,
    .frame_mark = 70,
    .code_bytes = 144,
    .code_name = 128,
    .code_source = 112,
    .code_lines = 136,
    .code_first_line = 68,
    .code_instructions = 192,
    .item_count = 16,
    .dict_keys = 32,
    .bytes_data = 32,
    .text_state = 32,
    .text_kind_shift = 2,
    .ascii_data = 40,
    .wide_data = 56,
};

static uint8_t memory[64 * KIB];
static uint64_t next_object;

static SampleRecord sample;
static RuntimeTail tail;
static PythonCodeRecord sent[4];
static size_t sent_count;
static bool ring_is_full;

long reader_copy(UNUSED const Reader *reader, UNUSED int is_other, void *to, __u64 bytes, __u64 address)
{
    uint64_t at = address - STATE_ADDRESS;
    if (at >= sizeof memory || bytes > sizeof memory - at) {
        memset(to, 0, bytes);
        return -EFAULT;
    }
    memcpy(to, memory + at, bytes);
    return 0;
}

__u64 reader_glibc_thread(UNUSED const Reader *reader)
{
    return THREAD_ADDRESS;
}

void reader_loop(Reader *reader, __u32 most_rounds, ReaderStep step)
{
    for (__u32 round = 0; round < most_rounds; round++)
        if (step(round, reader))
            return;
}

int reader_is_late(UNUSED const Reader *reader)
{
    return false;
}

int reader_may_send(void)
{
    return !ring_is_full;
}

int reader_send(RuntimeRecord *record, __u64 bytes)
{
    assert_true(event_is_valid(&record->header, bytes));
    assert_true(sent_count < COUNT_OF(sent));
    memcpy(&sent[sent_count++], record, bytes);
    return true;
}

static void put_bytes(uint64_t address, const void *bytes, size_t size)
{
    memcpy(memory + (address - STATE_ADDRESS), bytes, size);
}

static void put_word(uint64_t address, uint64_t word)
{
    put_bytes(address, &word, sizeof word);
}

static uint64_t new_object(void)
{
    return EXCHANGE(next_object, next_object + OBJECT_SLOT_BYTES);
}

static uint64_t new_text(const char *text)
{
    const uint64_t one_byte_kind = 1 << 2, compact = 1 << 5, ascii = 1 << 6;
    uint64_t object = new_object();
    put_word(object + layout.item_count, strlen(text));
    put_word(object + layout.text_state, one_byte_kind | compact | ascii);
    put_bytes(object + layout.ascii_data, text, strlen(text));
    return object;
}

static uint64_t new_code(const char *name, uint32_t first_line)
{
    uint64_t code = new_object();
    put_word(code + layout.code_name, new_text(name));
    put_word(code + layout.code_source, new_text("/srv/shop.py"));
    put_bytes(code + layout.code_first_line, &first_line, sizeof first_line);
    return code;
}

static uint64_t new_frame(uint64_t code, uint64_t instruction, uint64_t caller)
{
    uint64_t frame = new_object();
    put_word(frame + layout.frame_code, code);
    put_word(frame + layout.frame_instruction, code + layout.code_instructions + 2 * instruction);
    put_word(frame + layout.frame_previous, caller);
    return frame;
}

typedef struct SavedThread {
    uint64_t entry, outer, inner; /* the addresses of its frames */
} SavedThread;

/* One call of the interpreter, in which main has called total. */
static SavedThread save_thread(void)
{
    memset(memory, 0, sizeof memory);
    memset(reader_seen, 0, sizeof reader_seen);
    next_object = FIRST_OBJECT_ADDRESS;
    ring_is_full = false;

    SavedThread thread = {.entry = new_object()};
    put_bytes(thread.entry + layout.frame_mark, &(uint8_t){PYTHON_OWNED_BY_INTERPRETER}, 1);
    thread.outer = new_frame(new_code("main", 10), 7, thread.entry);
    thread.inner = new_frame(new_code("total", 20), 3, thread.outer);

    uint64_t call = new_object(), thread_state = new_object();
    put_word(call + layout.current_frame, thread.inner);
    put_word(thread_state + layout.thread_frame, call);
    put_word(thread_state + layout.thread_id, THREAD_ADDRESS);
    put_word(THREAD_ADDRESS + ARCH_GLIBC_KEYS_AT + 3 * sizeof(uint64_t), thread_state);
    return thread;
}

static void take_sample(uint64_t time_ns)
{
    static PythonWalk scratch;
    memset(&scratch, 0xa5, sizeof scratch);
    memcpy(tail.layout.bytes, &layout, sizeof layout);
    sample = (SampleRecord){.header.time_ns = time_ns, .uid = 1000};
    sent_count = 0;
    python_walk(&(Reader){&sample, &tail, &scratch, NULL}, 0);
}

static void assert_sent(size_t frame, const char *name, uint32_t first_line)
{
    SCOPED(buffer_release) Buffer text = {0};
    python_text_decode(&sent[frame].name, &text);
    assert_string_equal(buffer_text(&text), name);
    assert_int_equal(sent[frame].first_line, first_line);
    assert_int_equal(sent[frame].uid, 1000);
    assert_int_equal(sent[frame].key, tail.frames[frame] >> RUNTIME_KEY_SHIFT);
}

TEST(frames_come_innermost_first_with_their_code_and_an_anchor)
{
    SavedThread thread = save_thread();
    take_sample(1);
    assert_int_equal(sample.runtime_frames, 2);
    assert_int_equal(sample.flags, 0);
    assert_int_equal(sample.anchor, thread.entry);
    assert_int_equal(tail.frames[0] & (RUNTIME_ENTRY | RUNTIME_NO_POSITION), 3);
    assert_int_equal(tail.frames[1] & (RUNTIME_ENTRY | RUNTIME_NO_POSITION), RUNTIME_ENTRY | 7);
    assert_int_equal(sent_count, 2);
    assert_sent(0, "total", 20);
    assert_sent(1, "main", 10);
}

TEST(code_is_sent_once_in_each_epoch)
{
    save_thread();
    take_sample(1);
    take_sample(2);
    assert_int_equal(sent_count, 0);
    take_sample((uint64_t)1 << RUNTIME_EPOCH_BITS);
    assert_int_equal(sent_count, 2);
}

TEST(code_that_could_not_be_sent_has_no_key_until_it_is)
{
    save_thread();
    ring_is_full = true;
    take_sample(1);
    assert_int_equal(sample.runtime_frames, 2);
    assert_int_equal(tail.frames[0] >> RUNTIME_KEY_SHIFT, 0);
    ring_is_full = false;
    take_sample(2);
    assert_sent(0, "total", 20);
}

TEST(a_list_that_is_broken_or_has_no_end_is_marked_as_cut)
{
    SavedThread thread = save_thread();
    put_word(thread.outer + layout.frame_previous, 8);
    take_sample(1);
    assert_int_equal(sample.runtime_frames, 2);
    assert_int_equal(sample.flags, SAMPLE_RUNTIME_CUT);

    put_word(thread.outer + layout.frame_previous, thread.inner);
    take_sample(2);
    assert_int_equal(sample.runtime_frames, RUNTIME_MAX_FRAMES);
    assert_int_equal(sample.flags, SAMPLE_RUNTIME_CUT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_come_innermost_first_with_their_code_and_an_anchor),
        cmocka_unit_test(code_is_sent_once_in_each_epoch),
        cmocka_unit_test(code_that_could_not_be_sent_has_no_key_until_it_is),
        cmocka_unit_test(a_list_that_is_broken_or_has_no_end_is_marked_as_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
