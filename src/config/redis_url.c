#include "config/redis_url.h"

#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    REDIS_PORT = 6379,
    LONGEST_URL = 4096,
};

static const char malformed[] = "must be like redis://user:password@host:6379/0 or "
                                "unix://:password@/path, with any @ / ? # or space in the password "
                                "percent-encoded";

/* A missing part is empty. False if it cannot be decoded or does not fit. */
static bool copy_part(CURLU *parts, CURLUPart which, char *into, size_t size)
{
    char *part = NULL;
    CURLUcode code = curl_url_get(parts, which, &part, CURLU_URLDECODE);
    bool fits = (size_t)snprintf(into, size, "%s", part ? part : "") < size;
    curl_free(part);
    return fits && code != CURLUE_URLDECODE && code != CURLUE_OUT_OF_MEMORY;
}

static const char *read_server(CURLU *parts, struct redis_url *url)
{
    char host[AUTHORITY_TEXT_SIZE];
    char port[sizeof "65535"];
    char path[sizeof "/99999"];
    if (!copy_part(parts, CURLUPART_HOST, host, sizeof host) ||
        !copy_part(parts, CURLUPART_PORT, port, sizeof port) || strcmp(port, "0") == 0)
        return malformed;
    if (!copy_part(parts, CURLUPART_PATH, path, sizeof path) ||
        strspn(path + 1, "0123456789") != strlen(path + 1))
        return "the path must be a database's number";
    url->database = (unsigned)strtoul(path + 1, NULL, 10);
    const char *problem = authority_parse(host, strlen(host), &url->server);
    url->server.port = *port ? (uint16_t)strtoul(port, NULL, 10) : REDIS_PORT;
    return problem;
}

static const char *read_parts(CURLU *parts, const char *text, bool is_unix, struct redis_url *url)
{
    if (curl_url_set(parts, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME) != CURLUE_OK)
        return malformed;
    if (!copy_part(parts, CURLUPART_USER, url->user, sizeof url->user) ||
        !copy_part(parts, CURLUPART_PASSWORD, url->password, sizeof url->password))
        return "the user or password is too long or holds a control character";
    if (*url->user && !*url->password)
        return "a password must follow a colon, as in redis://:password@host";
    if (!is_unix)
        return read_server(parts, url);
    if (!copy_part(parts, CURLUPART_PATH, url->socket, sizeof url->socket))
        return "the socket's path is too long";
    return url->socket[1] ? NULL : malformed;
}

const char *redis_url_parse(const char *text, struct redis_url *url)
{
    *url = (struct redis_url){0};
    if (strncasecmp(text, "rediss://", strlen("rediss://")) == 0)
        return "TLS to Redis (rediss://) is not supported; use redis:// or unix://";
    bool is_unix = strncasecmp(text, "unix://", strlen("unix://")) == 0;
    if (!is_unix && strncasecmp(text, "redis://", strlen("redis://")) != 0)
        return malformed;
    const char *authority = strstr(text, "://") + strlen("://");
    const char *path = strchrnul(authority, '/');
    bool has_host = path != authority && path[-1] != '@';
    if (has_host == is_unix || strpbrk(text, "?#") || strchr(text, '@') != strrchr(text, '@'))
        return malformed;

    /* libcurl's parser insists on a host. */
    char whole[LONGEST_URL];
    if ((size_t)snprintf(whole, sizeof whole, "%.*s%s%s", (int)(path - text), text,
                         is_unix ? "localhost" : "", path) >= sizeof whole)
        return "is too long";
    CURLU *parts = curl_url();
    const char *problem = parts ? read_parts(parts, whole, is_unix, url) : "out of memory";
    curl_url_cleanup(parts);
    return problem;
}
