/* Parses the value of each kind of setting into its field of a Config. -EINVAL, with what would be right. */
#pragma once

#include "base/error.h"

typedef int ParseValue(const char *text, void *field, Error *error);

ParseValue parse_text, parse_texts, parse_sources, parse_frequency, parse_window, parse_age, parse_store_size,
    parse_budget, parse_unwind, parse_commands, parse_command_flags, parse_switch, parse_wakeup_cost, parse_pool_size,
    parse_pids, parse_level, parse_fd, parse_address, parse_url, parse_servers, parse_protocol, parse_headers,
    parse_labels, parse_interval, parse_push_age, parse_request_size, parse_events, parse_cpus;

/* They free a text, and a list of them. */
void clear_text(void *field);
void clear_texts(void *field);
