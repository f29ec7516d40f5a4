/* The GPU source's parsers and tables, at the edges that the fake devices do not reach. */
#include <stdio.h>

#include "tests/unit/unit.h"

#include "decode/drm_usage.h"
#include "source/gpu/adreno.h"
#include "source/gpu/mali_chip.h"

#define CLIENT "drm-driver: x\ndrm-client-id: 1\n"

static DrmUsage parse(const char *lines)
{
    char text[4096];
    DrmUsage usage;
    snprintf(text, sizeof text, CLIENT "%s", lines);
    assert_true(drm_usage_parse(text, &usage));
    return usage;
}

static double share(const char *first, const char *second)
{
    DrmUsage before = parse(first), now = parse(second);
    return drm_engine_share(before.engine_count ? before.engines : NULL, now.engines, 2000000000);
}

TEST(longer_prefixes_make_no_engines_or_regions_of_their_own)
{
    DrmUsage usage = parse("drm-engine-capacity-a-b:2\ndrm-total-cycles-a-b: \t9\ndrm-engine-a-b:\t5 ns \r\n"
                           "drm-total-vram: 3 MiB\ndrm-memory-vram: 2 KiB\ndrm-resident-vram: 2048");
    assert_true(usage.engine_count == 1 && usage.region_count == 1);
    assert_string_equal(usage.engines[0].name, "a-b");
    assert_true(usage.engines[0].capacity == 2 && usage.engines[0].total_cycles == 9 && usage.engines[0].busy_ns == 5);
    assert_true(usage.regions[0].total_bytes == 3145728 && usage.regions[0].resident_bytes == 2048);
}

TEST(lines_that_make_no_sense_are_skipped)
{
    DrmUsage usage = parse("drm-engine-a: -1 ns\ndrm-engine-: 1 ns\ndrm-engine-b\ndrm-total-c: 5 furlongs\n"
                           "drm-total-d: 18014398509481984 KiB\ndrm-total-e: 99999999999999999999\n"
                           "drm-engine-a-name-that-is-longer-than-any-has-room-for: 1 ns\n");
    assert_true(usage.engine_count == 0 && usage.region_count == 0);
    assert_false(drm_usage_parse((char[]){"pos:\t0\nflags:\t02\n"}, &usage));

    char many[2048] = "";
    for (int i = 0; i < 40; i++)
        sprintf(strchr(many, '\0'), "drm-engine-%d: 1 ns\ndrm-total-%d: 1\n", i, i);
    usage = parse(many);
    assert_true(usage.engine_count == DRM_MAX_ENGINES && usage.region_count == DRM_MAX_REGIONS);
}

TEST(an_engines_share_follows_the_keys_that_it_has)
{
    assert_float_equal(share("drm-engine-e: 7 ns", "drm-engine-e: 1000000007 ns\ndrm-engine-capacity-e: 2"), 0.25,
                       1e-6);
    assert_float_equal(share("", "drm-engine-e: 200000000 ns"), 0.1, 1e-6);
    assert_float_equal(share("drm-engine-e: 900000000 ns", "drm-engine-e: 5 ns"), 0, 1e-6);
    assert_float_equal(share("drm-cycles-e: 10\ndrm-total-cycles-e: 1000",
                             "drm-cycles-e: 70\ndrm-total-cycles-e: 1100\ndrm-engine-capacity-e: 4"),
                       0.15, 1e-6);
    assert_float_equal(share("drm-cycles-e: 0", "drm-cycles-e: 400000000\ndrm-maxfreq-e: 500 MHz"), 0.4, 1e-6);
    assert_true(share("drm-cycles-e: 0", "drm-cycles-e: 5") < 0);
    assert_true(share("drm-engine-e: 0 ns", "drm-engine-e: 5 ns\ndrm-engine-capacity-e: 0") < 0);
}

/* Product 0x0860 in two bytes, two slices in one, and the core mask 0x100000005 in eight. */
static const uint8_t midgard[] = {0x05, 0, 0, 0, 0x60, 0x08, 0x3c, 0, 0, 0, 2, 0x67, 0, 0, 0, 5, 0, 0, 0, 1, 0, 0, 0};

TEST(a_midgard_id_is_compared_whole)
{
    MaliChip chip;
    assert_int_equal(mali_read_properties(midgard, sizeof midgard, &chip), 0);
    assert_string_equal(chip.name.text, "Mali-T860");
    assert_true(chip.core_mask == 0x100000005 && chip.l2_slices == 2 && chip.layout == MALI_UNKNOWN);
}

TEST(a_property_buffer_that_is_cut_off_is_refused)
{
    uint8_t longer[sizeof midgard + 8] = {[sizeof midgard] = 0x32};
    memcpy(longer, midgard, sizeof midgard);
    for (size_t size = 0; size <= sizeof longer; size++)
        assert_int_equal(mali_read_properties(longer, size, &(MaliChip){0}),
                         size == sizeof midgard || size == sizeof longer ? 0 : -EBADMSG);
}

TEST(a_mali_counter_is_only_on_the_chips_that_have_it)
{
    MaliCounter counter;
    assert_false(mali_find_counter(&(MaliChip){0x6000, .layout = MALI_BIFROST}, "TEX_FILT_NUM_OPERATIONS", &counter));
    assert_false(mali_find_counter(&(MaliChip){0x9000, .layout = MALI_VALHALL}, "SHADER_CORE_ACTIVE", &counter));
    assert_false(mali_find_counter(&(MaliChip){0xb002, .layout = MALI_CSF}, "PRIM_CULLED", &counter));
    assert_false(mali_has_counter("SHADER:3") || mali_has_counter("SHADER:128") || mali_has_counter("SHADER:"));
}

TEST(an_adreno_is_known_by_its_chip_id)
{
    static const struct {
        uint32_t id;
        AdrenoFamily family;
        const char *name;
    } chips[] = {{0x06010800, ADRENO_A6XX, "Adreno 618"},    {0x06030500, ADRENO_A6XX, "Adreno 643"},
                 {0x07030002, ADRENO_A7XX, "Adreno 725"},    {0x43050c01, ADRENO_A7XX, "Adreno X1-85"},
                 {0x44050000, ADRENO_UNKNOWN, "Adreno 830"}, {0x05040001, ADRENO_UNKNOWN, "Adreno 540"},
                 {0x07000200, ADRENO_UNKNOWN, "Adreno 702"}, {0, ADRENO_UNKNOWN, ""}};
    for (size_t i = 0; i < COUNT_OF(chips); i++) {
        AdrenoChip chip = adreno_identify(chips[i].id);
        assert_string_equal(chip.name.text, chips[i].name);
        assert_int_equal(chip.family, chips[i].family);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(longer_prefixes_make_no_engines_or_regions_of_their_own),
        cmocka_unit_test(lines_that_make_no_sense_are_skipped),
        cmocka_unit_test(an_engines_share_follows_the_keys_that_it_has),
        cmocka_unit_test(a_midgard_id_is_compared_whole),
        cmocka_unit_test(a_property_buffer_that_is_cut_off_is_refused),
        cmocka_unit_test(a_mali_counter_is_only_on_the_chips_that_have_it),
        cmocka_unit_test(an_adreno_is_known_by_its_chip_id),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
