#include "source/gpu/adreno.h"

#include <stdio.h>

#define GROUP_LIMIT 0x37
#define NONE UINT16_MAX

enum {
    CP = 0x00,
    RBBM = 0x01,
    PC = 0x02,
    VFD = 0x03,
    HLSQ = 0x04,
    TSE = 0x06,
    UCHE = 0x08,
    TP = 0x09,
    SP = 0x0a,
    RB = 0x0b,
    VBIF = 0x0d,
    LRZ = 0x19,
    CMP = 0x1a,
    ALWAYSON = 0x1b,
};

static const char *const groups[GROUP_LIMIT] = {
    [CP] = "CP",        [RBBM] = "RBBM",   [PC] = "PC",       [VFD] = "VFD",           [HLSQ] = "HLSQ",
    [0x05] = "VPC",     [TSE] = "TSE",     [0x07] = "RAS",    [UCHE] = "UCHE",         [TP] = "TP",
    [SP] = "SP",        [RB] = "RB",       [VBIF] = "VBIF",   [0x0e] = "VBIF_PWR",     [0x17] = "VSC",
    [0x18] = "CCU",     [LRZ] = "LRZ",     [CMP] = "CMP",     [ALWAYSON] = "ALWAYSON", [0x2b] = "UFC",
    [0x2c] = "BV_CP",   [0x2d] = "BV_PC",  [0x2e] = "BV_VFD", [0x2f] = "BV_VPC",       [0x30] = "BV_TP",
    [0x31] = "BV_SP",   [0x32] = "BV_UFC", [0x33] = "BV_TSE", [0x34] = "BV_RAS",       [0x35] = "BV_LRZ",
    [0x36] = "BV_HLSQ",
};

#define BOTH(number)                                                                                                   \
    {                                                                                                                  \
        number, number                                                                                                 \
    }

/* The numbers are those of freedreno's register database, for a6xx and for a7xx. */
static const struct {
    uint8_t group;
    const char *name;
    uint16_t numbers[ADRENO_UNKNOWN];
} counters[] = {
    {CP, "ALWAYS_COUNT", BOTH(0)},
    {CP, "BUSY_GFX_CORE_IDLE", BOTH(1)},
    {CP, "BUSY_CYCLES", BOTH(2)},
    {CP, "NUM_PREEMPTIONS", BOTH(3)},
    {RBBM, "ALWAYS_COUNT", BOTH(0)},
    {RBBM, "STATUS_MASKED", BOTH(6)},
    {PC, "BUSY_CYCLES", BOTH(0)},
    {PC, "STALL_CYCLES_VFD", BOTH(2)},
    {PC, "VERTEX_HITS", {20, 19}},
    {PC, "VS_INVOCATIONS", {26, 25}},
    {VFD, "BUSY_CYCLES", BOTH(0)},
    {HLSQ, "BUSY_CYCLES", BOTH(0)},
    {HLSQ, "QUADS", {8, NONE}},
    {HLSQ, "CS_INVOCATIONS", {9, NONE}},
    {TSE, "INPUT_PRIM", BOTH(6)},
    {TSE, "TRIVAL_REJ_PRIM", BOTH(8)},
    {TSE, "CLIPPED_PRIM", BOTH(9)},
    {TSE, "OUTPUT_VISIBLE_PRIM", BOTH(14)},
    {UCHE, "BUSY_CYCLES", BOTH(0)},
    {UCHE, "STALL_CYCLES_ARBITER", BOTH(1)},
    {UCHE, "VBIF_LATENCY_CYCLES", BOTH(2)},
    {UCHE, "VBIF_LATENCY_SAMPLES", BOTH(3)},
    {UCHE, "VBIF_READ_BEATS_TP", BOTH(4)},
    {UCHE, "VBIF_READ_BEATS_VFD", BOTH(5)},
    {UCHE, "VBIF_READ_BEATS_SP", BOTH(8)},
    {UCHE, "READ_REQUESTS_TP", BOTH(9)},
    {UCHE, "READ_REQUESTS_SP", BOTH(13)},
    {UCHE, "WRITE_REQUESTS_SP", BOTH(15)},
    {UCHE, "VBIF_READ_BEATS_CH0", BOTH(27)},
    {UCHE, "VBIF_READ_BEATS_CH1", BOTH(28)},
    {TP, "BUSY_CYCLES", BOTH(0)},
    {TP, "L1_CACHELINE_REQUESTS", BOTH(6)},
    {TP, "L1_CACHELINE_MISSES", BOTH(7)},
    {TP, "OUTPUT_PIXELS", BOTH(10)},
    {SP, "BUSY_CYCLES", BOTH(0)},
    {SP, "ALU_WORKING_CYCLES", BOTH(1)},
    {SP, "EFU_WORKING_CYCLES", BOTH(2)},
    {SP, "STALL_CYCLES_TP", BOTH(4)},
    {SP, "STALL_CYCLES_UCHE", BOTH(5)},
    {SP, "NON_EXECUTION_CYCLES", BOTH(7)},
    {SP, "WAVE_CONTEXTS", BOTH(8)},
    {SP, "GM_LOAD_INSTRUCTIONS", BOTH(30)},
    {SP, "GM_STORE_INSTRUCTIONS", BOTH(31)},
    {SP, "VS_STAGE_FULL_ALU_INSTRUCTIONS", BOTH(35)},
    {SP, "FS_STAGE_EFU_INSTRUCTIONS", BOTH(39)},
    {SP, "FS_STAGE_FULL_ALU_INSTRUCTIONS", BOTH(40)},
    {SP, "FS_STAGE_HALF_ALU_INSTRUCTIONS", BOTH(41)},
    {SP, "ICL1_REQUESTS", BOTH(51)},
    {SP, "ICL1_MISSES", BOTH(52)},
    {SP, "ANY_EU_WORKING_FS_STAGE", BOTH(74)},
    {SP, "ANY_EU_WORKING_VS_STAGE", BOTH(76)},
    {SP, "ANY_EU_WORKING_CS_STAGE", BOTH(78)},
    {RB, "BUSY_CYCLES", BOTH(0)},
    {RB, "Z_PASS", BOTH(17)},
    {RB, "Z_FAIL", BOTH(18)},
    {RB, "3D_PIXELS", BOTH(29)},
    {LRZ, "TOTAL_PIXEL", BOTH(17)},
    {LRZ, "VISIBLE_PIXEL_AFTER_LRZ", BOTH(18)},
    {CMP, "VBIF_READ_DATA", BOTH(7)},
    {CMP, "VBIF_WRITE_DATA", BOTH(8)},
    {VBIF, "AXI0_READ_BEATS", BOTH(34)},
    {VBIF, "AXI1_READ_BEATS", BOTH(35)},
    {VBIF, "AXI0_WRITE_BEATS", BOTH(46)},
    {VBIF, "AXI1_WRITE_BEATS", BOTH(47)},
    {ALWAYSON, "TICKS", BOTH(0)},
};

AdrenoChip adreno_identify(uint32_t chip_id)
{
    /* Later parts do not have their model in their id. */
    static const struct {
        uint32_t id;
        const char *model;
    } irregular[] = {{0x06030500, "643"}, {0x07030001, "730"}, {0x07030002, "725"},   {0x43030b00, "735"},
                     {0x43050a01, "740"}, {0x43050b00, "740"}, {0x43050c01, "X1-85"}, {0x43051401, "750"},
                     {0x44050000, "830"}, {0x44050001, "830"}};
    unsigned core = chip_id >> 24, major = chip_id >> 16 & 0xff, minor = chip_id >> 8 & 0xff;
    bool is_702 = chip_id >> 8 == 0x070002; /* said to be an a6xx inside, so neither table is safe */
    AdrenoChip chip = {ADRENO_UNKNOWN, {""}};
    if (core == 6)
        chip.family = ADRENO_A6XX;
    else if ((core == 7 && !is_702) || core == 0x43)
        chip.family = ADRENO_A7XX;
    if (core && core < 10 && major < 10 && minor < 10)
        snprintf(chip.name.text, sizeof chip.name.text, "Adreno %u%u%u", core, major, minor);
    for (size_t i = 0; i < COUNT_OF(irregular); i++)
        if (irregular[i].id == chip_id)
            snprintf(chip.name.text, sizeof chip.name.text, "Adreno %s", irregular[i].model);
    return chip;
}

ShortText adreno_counter_name(size_t index)
{
    ShortText name = {""};
    if (index < COUNT_OF(counters))
        snprintf(name.text, sizeof name.text, "%s_%s", groups[counters[index].group], counters[index].name);
    return name;
}

const char *adreno_group_name(uint32_t group)
{
    return groups[group];
}

bool adreno_find_counter(AdrenoFamily family, const char *name, Countable *ret)
{
    const char *colon = strchr(name, ':');
    uint64_t number;
    for (uint32_t group = 0; colon && group < GROUP_LIMIT; group++)
        if (groups[group] && strlen(groups[group]) == (size_t)(colon - name) &&
            strncasecmp(name, groups[group], strlen(groups[group])) == 0 &&
            text_parse_number(colon + 1, 0, UINT16_MAX, &number) == 0) {
            *ret = (Countable){group, (uint32_t)number};
            return true;
        }
    for (size_t i = 0; family != ADRENO_UNKNOWN && i < COUNT_OF(counters); i++)
        if (counters[i].numbers[family] != NONE && strcasecmp(name, adreno_counter_name(i).text) == 0) {
            *ret = (Countable){counters[i].group, counters[i].numbers[family]};
            return true;
        }
    return false;
}

void adreno_list_counters(Table *table)
{
    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        table_text(table, adreno_counter_name(i).text);
        table_text(table, "kgsl");
        table_text(table, counters[i].numbers[ADRENO_A7XX] == NONE ? "a6xx" : "a6xx a7xx");
    }
}
