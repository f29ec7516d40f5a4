#include "gateway/sender.h"

#include <curl/curl.h>
#include <jansson.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/proto.h"
#include "otlp.pb-c.h"
#include "schema/wire.h"

#define PATH_OF_OTLP "/v1development/profiles"
#define PATH_OF_PYROSCOPE "/push.v1.PusherService/Push"
#define PORT_OF_OTLP "4318"

#define CONNECT_SECONDS 10L
#define REPLY_MOST_BYTES (64 * KIB)
#define WAIT_MOST_SECONDS 900

DEFINE_AUTO(char, curl_free);
DEFINE_AUTO(json_t, json_decref);
DEFINE_AUTO(Sender, sender_free);

struct Sender {
    CURL *curl;
    CURLU *url;
    struct curl_slist *headers;
    bool is_otlp;
    Buffer reply;
    char failure[CURL_ERROR_SIZE];
};

void sender_free(Sender *sender)
{
    curl_easy_cleanup(sender->curl);
    curl_url_cleanup(sender->url);
    curl_slist_free_all(sender->headers);
    buffer_release(&sender->reply);
    free(sender);
}

bool sender_is_otlp(const Sender *sender)
{
    return sender->is_otlp;
}

/* A receiver's base is given the protocol's path. */
static int read_url(Sender *sender, const Profd__GatewaySetup__Push *setup, Error *error)
{
    AUTO(curl_free) char *path = NULL, *port = NULL;
    CURLUcode code = curl_url_set(sender->url, CURLUPART_URL, setup->url, 0);
    if (code == CURLUE_OK)
        code = curl_url_get(sender->url, CURLUPART_PATH, &path, 0);
    if (code != CURLUE_OK)
        return error_set(error, -EINVAL, "push: that is no URL: %s", curl_url_strerror(code));
    curl_url_get(sender->url, CURLUPART_PORT, &port, 0);
    for (size_t length = strlen(path); length && path[length - 1] == '/';)
        path[--length] = '\0';
    bool is_pyroscope = string_ends_with(path, PATH_OF_PYROSCOPE), is_otlp = string_ends_with(path, "/profiles");
    sender->is_otlp = *setup->protocol ? string_equal(setup->protocol, "otlp")
                                       : !is_pyroscope && (is_otlp || string_equal(port ?: "", PORT_OF_OTLP));
    SCOPED(buffer_release) Buffer whole = {0};
    buffer_printf(&whole, "%s", path);
    if (sender->is_otlp && !is_otlp)
        buffer_printf(&whole, PATH_OF_OTLP);
    else if (!sender->is_otlp && !is_pyroscope)
        buffer_printf(&whole, PATH_OF_PYROSCOPE);
    return whole.failed || curl_url_set(sender->url, CURLUPART_PATH, buffer_text(&whole), 0) ? error_memory(error) : 0;
}

static int list_headers(Sender *sender, const Profd__GatewaySetup__Push *setup)
{
    const char *own[] = {"Content-Encoding: gzip", "Expect:",
                         sender->is_otlp ? "Content-Type: application/x-protobuf" : "Content-Type: application/proto",
                         sender->is_otlp ? "Accept: application/x-protobuf" : "Connect-Protocol-Version: 1"};
    for (size_t i = 0; i < COUNT_OF(own) + setup->n_headers; i++) {
        struct curl_slist *longer =
            curl_slist_append(sender->headers, i < COUNT_OF(own) ? own[i] : setup->headers[i - COUNT_OF(own)]);
        if (!longer)
            return -ENOMEM;
        sender->headers = longer;
    }
    return 0;
}

static size_t on_reply(char *bytes, size_t size, size_t count, void *context)
{
    Buffer *reply = context;
    buffer_append(reply, bytes, MINIMUM(size * count, REPLY_MOST_BYTES - reply->size));
    return size * count;
}

static CURLcode set_pem(CURL *curl, CURLoption option, char *text)
{
    struct curl_blob blob = {text, strlen(text), CURL_BLOB_NOCOPY};
    return *text ? curl_easy_setopt(curl, option, &blob) : CURLE_OK;
}

static CURLcode set_options(Sender *sender, const Profd__GatewaySetup__Push *setup)
{
    CURL *curl = sender->curl;
    curl_easy_setopt(curl, CURLOPT_CURLU, sender->url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, sender->headers);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "profd/" PROFD_VERSION);
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "gzip");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, SENDER_REQUEST_SECONDS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &sender->reply);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, sender->failure);
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    if (*setup->authorities)
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    CURLcode code = curl_easy_setopt(curl, CURLOPT_PROXY, setup->proxy);
    if (code != CURLE_OK)
        return code;
    code = set_pem(curl, CURLOPT_CAINFO_BLOB, setup->authorities);
    if (code != CURLE_OK)
        return code;
    code = set_pem(curl, CURLOPT_SSLCERT_BLOB, setup->certificate);
    if (code != CURLE_OK)
        return code;
    return set_pem(curl, CURLOPT_SSLKEY_BLOB, setup->key);
}

int sender_new(const Profd__GatewaySetup__Push *setup, Sender **ret, Error *error)
{
    AUTO(sender_free) Sender *sender = calloc(1, sizeof *sender);
    if (!sender || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return error_set(error, -EIO, "cannot start libcurl");
    sender->curl = curl_easy_init();
    sender->url = curl_url();
    if (!sender->curl || !sender->url)
        return error_set(error, -EIO, "cannot start libcurl");
    int r = read_url(sender, setup, error);
    if (r < 0)
        return r;
    if (list_headers(sender, setup) < 0)
        return error_memory(error);
    CURLcode code = set_options(sender, setup);
    if (code != CURLE_OK)
        return error_set(error, -EIO,
                         "libcurl does not take the settings for pushing: %s; it has to be built with OpenSSL",
                         curl_easy_strerror(code));
    *ret = TAKE(sender);
    return 0;
}

/*
 * A wrong path or password would refuse every request, so the data waits until that is put right. OTLP forbids a second
 * try after most other failures. Pyroscope answers 500 both to a profile that it cannot read and to its own troubles.
 */
static Outcome outcome_of(long status, bool is_otlp)
{
    switch (status) {
    case 401:
    case 403:
    case 404:
    case 405:
    case 407:
    case 408:
    case 415:
    case 501:
    case 502:
    case 503:
    case 504:
        return OUTCOME_LATER;
    case 429:
        return OUTCOME_OVERLOADED;
    case 413:
        return OUTCOME_TOO_LARGE;
    default:
        if (status / 100 == 2)
            return OUTCOME_ACCEPTED;
        if (status < 400)
            return OUTCOME_LATER;
        return status >= 500 && !is_otlp ? OUTCOME_DOUBTFUL : OUTCOME_REFUSED;
    }
}

/* The reason is in Connect's JSON, in OTLP's Status, or plain text. */
static void read_reason(const Sender *sender, long status, Error *words)
{
    const Buffer *reply = &sender->reply;
    AUTO(json_decref) json_t *object = json_loadb(buffer_text(reply), reply->size, 0, NULL);
    AUTO(proto_free)
    Otlp__Status *said = sender->is_otlp ? otlp__status__unpack(NULL, reply->size, reply->bytes) : NULL;
    const char *reason = json_string_value(json_object_get(object, "message"));
    if (!reason)
        reason = said && *said->message ? said->message : buffer_text(reply);
    const char *advice = "";
    if (status == 401 || status == 403)
        advice = " (check push-header and push-tenant)";
    else if (status == 429)
        advice = " (if this lasts, raise the receiver's rate limit, or lower push-max-size below its burst)";
    else if (status < 400 || status == 404 || status == 405 || status == 415)
        advice = " (check the URL and push-protocol)";
    error_format(words, 0, "HTTP %ld%s%.*s%s", status, *reason ? ", " : "", (int)MINIMUM(strcspn(reason, "\r\n"), 200),
                 reason, advice);
}

static void read_partial_success(const Buffer *reply, PushVerdict *verdict)
{
    AUTO(proto_free) Otlp__Response *response = otlp__response__unpack(NULL, reply->size, reply->bytes);
    const Otlp__Response__PartialSuccess *partial = response ? response->partial_success : NULL;
    if (!partial || partial->rejected_profiles <= 0)
        return;
    verdict->rejected_profiles = (uint64_t)partial->rejected_profiles;
    error_format(&verdict->words, 0, "%.200s", *partial->error_message ? partial->error_message : "it gave no reason");
}

PushVerdict sender_post(Sender *sender, ProtobufCBinaryData body)
{
    PushVerdict verdict = {.outcome = OUTCOME_LATER};
    long status = 0;
    curl_off_t wait_s = 0;
    buffer_clear(&sender->reply);
    curl_easy_setopt(sender->curl, CURLOPT_POSTFIELDS, body.data);
    curl_easy_setopt(sender->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.len);
    CURLcode code = curl_easy_perform(sender->curl);
    curl_easy_getinfo(sender->curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(sender->curl, CURLINFO_RETRY_AFTER, &wait_s);
    if (code != CURLE_OK && status < 200) {
        error_format(&verdict.words, 0, "%s", *sender->failure ? sender->failure : curl_easy_strerror(code));
        return verdict;
    }
    verdict.outcome = outcome_of(status, sender->is_otlp);
    verdict.wait_ns = MINIMUM(MAXIMUM(wait_s, 0), WAIT_MOST_SECONDS) * NS_PER_S;
    if (verdict.outcome != OUTCOME_ACCEPTED)
        read_reason(sender, status, &verdict.words);
    else if (sender->is_otlp)
        read_partial_success(&sender->reply, &verdict);
    return verdict;
}
