#include "tests/unit/unit.h"

#include <bpf/btf.h>

#include "source/kernel/kernel_facts.h"

static int add_struct(struct btf *types, const char *name, const char *member, int member_type)
{
    int id = btf__add_struct(types, name, 4);
    assert_true(id > 0);
    assert_int_equal(btf__add_field(types, member, member_type, 0, 0), 0);
    return id;
}

/* As in include/linux/spinlock_types.h and kernel/bpf/ringbuf.c. */
static KernelFacts facts_of(bool is_realtime, bool has_raw_ring_lock)
{
    struct btf *types = btf__new_empty();
    int raw = add_struct(types, "raw_spinlock", "raw_lock", btf__add_int(types, "int", 4, 0));
    int mutex = add_struct(types, "rt_mutex_base", "wait_lock", raw);
    int lock = is_realtime ? add_struct(types, "spinlock", "lock", mutex) : add_struct(types, "spinlock", "rlock", raw);
    int ring_lock = has_raw_ring_lock ? btf__add_typedef(types, "raw_spinlock_t", raw)
                                      : btf__add_typedef(types, "spinlock_t", lock);
    add_struct(types, "bpf_ringbuf", "spinlock", ring_lock);
    KernelFacts facts = kernel_facts_from(types);
    btf__free(types);
    return facts;
}

TEST(the_rings_lock_sleeps_only_on_a_realtime_kernel_without_the_fix)
{
    assert_true(facts_of(true, false).ring_lock_sleeps);
    assert_false(facts_of(true, true).ring_lock_sleeps);
    assert_false(facts_of(false, false).ring_lock_sleeps);
    assert_true(facts_of(true, true).is_realtime);
    assert_false(facts_of(false, true).is_realtime);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rings_lock_sleeps_only_on_a_realtime_kernel_without_the_fix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
