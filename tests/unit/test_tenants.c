#include "jobs/tenant.h"
#include "tests/unit/unit.h"

#define ATTEMPTS 1000
#define HEALTHY_DEVICE 1
#define HUNG_DEVICE 2

typedef struct Hung {
    Tenant tenants[ATTEMPTS];
    size_t count;
} Hung;

static ShareState state_of(const Hung *hung, Tenant tenant)
{
    ShareUse use = {.tenant = &tenant};
    for (size_t i = 0; i < hung->count; i++)
        share_use_add(&use, &hung->tenants[i], true);
    return share_use_state(&use);
}

static void hang_if_admitted(Hung *hung, Tenant tenant)
{
    if (state_of(hung, tenant) == SHARE_FREE)
        hung->tenants[hung->count++] = tenant;
}

TEST(a_mount_that_hangs_for_everyone_leaves_everyone_the_other_devices)
{
    Hung hung = {0};
    for (uint32_t i = 1; i <= ATTEMPTS; i++)
        hang_if_admitted(&hung, (Tenant){.pid = i, .uid = i / 50, .service = 1 + i / 5, .device = HUNG_DEVICE});
    assert_in_range(hung.count, 1, 64);
    for (uint32_t i = 1; i <= ATTEMPTS; i++) {
        Tenant other = {.pid = ATTEMPTS + i, .uid = i / 50, .service = 1 + i / 5, .device = HEALTHY_DEVICE};
        assert_int_equal(state_of(&hung, other), SHARE_FREE);
    }
}

TEST(a_user_with_any_number_of_services_and_mounts_leaves_room_for_others)
{
    Hung hung = {0};
    for (uint32_t i = 1; i <= ATTEMPTS; i++)
        hang_if_admitted(&hung, (Tenant){.pid = i, .uid = 1000, .service = i, .device = 1 + i / 100});
    assert_int_equal(state_of(&hung, (Tenant){.pid = ATTEMPTS + 1, .uid = 1000}), SHARE_HUNG);
    Tenant other = {.pid = ATTEMPTS + 1, .uid = 0, .service = 1, .device = HEALTHY_DEVICE};
    assert_int_equal(state_of(&hung, other), SHARE_FREE);
}

TEST(a_service_leaves_room_for_the_others_of_its_user)
{
    Hung hung = {0};
    for (uint32_t i = 1; i <= ATTEMPTS; i++)
        hang_if_admitted(&hung, (Tenant){.pid = i, .service = 1, .device = 1 + i / 100});
    Tenant other = {.pid = ATTEMPTS + 1, .service = 2, .device = HEALTHY_DEVICE};
    assert_int_equal(state_of(&hung, other), SHARE_FREE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mount_that_hangs_for_everyone_leaves_everyone_the_other_devices),
        cmocka_unit_test(a_user_with_any_number_of_services_and_mounts_leaves_room_for_others),
        cmocka_unit_test(a_service_leaves_room_for_the_others_of_its_user),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
