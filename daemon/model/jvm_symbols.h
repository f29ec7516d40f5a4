/* The meaning of RuntimeFacts.symbols for HotSpot: its exported variables that describe its own structures. */
#pragma once

typedef enum HotSpotSymbol {
    HOTSPOT_FIELDS,
    HOTSPOT_FIELD_STRIDE,
    HOTSPOT_FIELD_OWNER,
    HOTSPOT_FIELD_NAME,
    HOTSPOT_FIELD_TYPE,
    HOTSPOT_FIELD_OFFSET,
    HOTSPOT_FIELD_ADDRESS,
    HOTSPOT_TYPES,
    HOTSPOT_TYPE_STRIDE,
    HOTSPOT_TYPE_NAME,
    HOTSPOT_TYPE_SIZE,
    HOTSPOT_TABLE_SYMBOL_COUNT,
    /* For virtual threads. These are not exported, so a stripped file lacks them. */
    HOTSPOT_RETURN_BARRIER = HOTSPOT_TABLE_SYMBOL_COUNT,
    HOTSPOT_ENTRY_RETURN,
    HOTSPOT_HEAP_BASE,
    HOTSPOT_HEAP_SHIFT,
    HOTSPOT_HEAP_BASE_AND_SHIFT, /* both, in Java 21 */
    HOTSPOT_CONTINUATION_CHUNK,
    HOTSPOT_CHUNK_PARENT,
    HOTSPOT_CHUNK_CONTINUATION,
    HOTSPOT_CHUNK_TOP,
    HOTSPOT_CHUNK_BOTTOM,
    HOTSPOT_CHUNK_WORDS,
    HOTSPOT_SYMBOL_COUNT,
} HotSpotSymbol;
