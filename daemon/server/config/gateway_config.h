/* The settings of HTTP and of pushing, and what the gateway is told of them. */
#pragma once

#include "base/array.h"
#include "base/buffer.h"
#include "base/error.h"

/* Texts are NULL where they are not set. */
typedef struct HttpConfig {
    char *address, *token_file, *certificate_file, *key_file;
    bool needs_token;
    StringArray hosts;
} HttpConfig;

typedef struct PushConfig {
    char *url, *protocol, *tenant, *header_file, *selector, *by, *proxy;
    char *authority_file, *certificate_file, *key_file;
    StringArray headers, labels;
    int64_t interval_ns, max_age_ns; /* the second is 0 for the protocol's */
    uint64_t max_bytes;
} PushConfig;

/* Each checks one value. */
int http_check_address(const char *text, Error *error);
int push_check_url(const char *text, Error *error);
int push_check_header(const char *text, Error *error);
int push_check_label(const char *text, Error *error);

/* Checks what belongs together. */
int gateway_config_check(const HttpConfig *http, const PushConfig *push, Error *error);

/* Reads the files that are named, and makes a GatewaySetup, which is empty if no gateway is needed. So is `token` if it
 * is waived. */
int gateway_config_pack(const HttpConfig *http, const PushConfig *push, Buffer *setup, Buffer *token, Error *error);

/* One for plain HTTP with a token. */
void http_pack_plain(const char *address, const char *token, Buffer *setup);

/* Appends the URL without its user, password and query, which may be secret. */
void push_describe_url(const char *url, Buffer *out);
