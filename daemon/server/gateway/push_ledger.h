/* What the gateway reports of pushing: its cursor, which is kept in the store, and its counts since profd started. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"
#include "gateway.pb-c.h"
#include "jobs/pool.h"

typedef struct PushLedger PushLedger;

/* Reads the cursor. Without one, pushing begins with the windows that end from now on. */
int push_ledger_open(const char *store, const char *url, Pool *writer, PushLedger **ret, Error *error);

/* After the writer has finished. */
void push_ledger_free(PushLedger *ledger);

/* The cursor stays, as it does over a restart. */
void push_ledger_set_url(PushLedger *ledger, const char *url);

void push_ledger_add(PushLedger *ledger, const Profd__PushReport *report);
const Buffer *push_ledger_cursor(const PushLedger *ledger);

/* For status. It appends to `problems`. */
json_t *push_ledger_describe(const PushLedger *ledger, json_t *problems);
