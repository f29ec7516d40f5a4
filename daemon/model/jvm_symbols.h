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
    HOTSPOT_SYMBOL_COUNT,
} HotSpotSymbol;
