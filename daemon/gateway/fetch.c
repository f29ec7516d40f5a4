#include "gateway/fetch.h"

#include <curl/curl.h>

#include "base/disk.h"
#include "base/io.h"
#include "base/text.h"
#include "jobs/confine.h"
#include "schema/wire.h"

#define CONNECT_SECONDS 10L
#define STALLED_SECONDS 90L /* a server may first have to unpack a package */
#define MAX_REDIRECTS 5L

DEFINE_AUTO(CURL, curl_easy_cleanup);

typedef struct Download {
    uint64_t bytes;
    int failure;
} Download;

static size_t on_bytes(char *bytes, size_t size, size_t count, void *context)
{
    Download *download = context;
    download->failure = disk_write_all(STDOUT_FILENO, bytes, size * count);
    download->bytes += size * count;
    return download->failure ? 0 : size * count;
}

/* -ENOENT if the server does not have it. Messages leave out the URL, which may hold a password. */
static int fetch_from(const char *server, const char *build_id, Download *download, Error *error)
{
    SCOPED(buffer_release) Buffer url = {0};
    AUTO(curl_easy_cleanup) CURL *curl = curl_easy_init();
    buffer_printf(&url, "%s%sbuildid/%s/debuginfo", server, string_ends_with(server, "/") ? "" : "/", build_id);
    if (!curl || url.failed)
        return error_memory(error);
    char failure[CURL_ERROR_SIZE] = "";
    curl_easy_setopt(curl, CURLOPT_URL, buffer_text(&url));
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "profd/" PROFD_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, MAX_REDIRECTS);
    curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, string_after(server, "https:") ? "https" : "http,https");
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1000L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALLED_SECONDS);
    curl_easy_setopt(curl, CURLOPT_MAXFILESIZE_LARGE, (curl_off_t)job_limits[JOB_FETCH].output_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, download);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, failure);
    CURLcode code = curl_easy_perform(curl);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    if (code == CURLE_OK || status == 404)
        return code == CURLE_OK ? 0 : -ENOENT;
    if (download->failure)
        return error_set(error, download->failure, "the file cannot be kept: %m");
    return error_set(error, -EIO, "%s", *failure ? failure : curl_easy_strerror(code));
}

static int fetch(uid_t uid, gid_t gid, const char *build_id, Error *error)
{
    SCOPED(buffer_release) Buffer servers = {0};
    int r = confine(&job_limits[JOB_FETCH], REACH_CONNECT, uid, gid, error);
    if (r < 0)
        return r;
    if (io_read_all(STDIN_FILENO, MIB, &servers) < 0 || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return error_set(error, -EIO, "cannot start libcurl");
    Download download = {0};
    char *rest = (char *)servers.bytes;
    for (const char *server; !download.bytes && (server = strsep(&rest, "\n")) && *server;) {
        int result = fetch_from(server, build_id, &download, error);
        r = result == -ENOENT ? r : result;
    }
    return r;
}

int fetch_main(int argc, char **argv)
{
    uint64_t uid, gid;
    Error error = {"profd-gateway must be of profd's version; restart profd after an upgrade"};
    bool is_done = argc == 5 && text_parse_number(argv[2], 1, UINT32_MAX - 1, &uid) == 0 &&
                   text_parse_number(argv[3], 0, UINT32_MAX - 1, &gid) == 0 &&
                   fetch((uid_t)uid, (gid_t)gid, argv[4], &error) == 0;
    fputs(is_done ? "" : error.message, stderr);
    return is_done ? JOB_EXIT_SUCCESS : JOB_EXIT_FAILURE;
}
