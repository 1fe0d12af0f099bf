/*
 * The one piece of JSON that Jansson does not write: a line may cost a tenth of a request, and
 * Jansson, or even printf, takes more than that. All that is variable passes through put_string.
 */
#include "report/access_log.h"

#include "base/spool.h"
#include "base/text.h"
#include "report/put.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FLUSH_PATIENCE SECOND

enum {
    STRING_SIZE = 2048, /* escaped; the rest of a longer one is left off */
    LINE_SIZE = 3 * 2 * STRING_SIZE + 512,
};

static struct spool spool = SPOOL_INITIALIZER(-1, 1024 * KIB);
static atomic_bool is_open;

bool access_log_open(const char *path)
{
    int fd = -1;
    if (path && strcmp(path, "-") == 0)
        fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    else if (path)
        fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
                  S_IRUSR | S_IWUSR | S_IRGRP);
    if (path && fd < 0)
        return false;
    is_open = fd >= 0;
    spool_redirect(&spool, fd);
    return true;
}

void access_log_close(void)
{
    spool_flush(&spool, FLUSH_PATIENCE);
    access_log_open(NULL);
}

uint64_t access_log_dropped(void)
{
    return spool.dropped;
}

/* Like those of put.h, each of these writes at `at` and returns the end of what it wrote. */

static char *put_seconds(char *at, nanos duration)
{
    uint64_t microseconds = (uint64_t)MAX(duration, 0) / 1000;
    at = put(put_number(at, microseconds / 1000000), ".");
    return put_digits(at, microseconds % 1000000, 6);
}

static char *put_string(char *at, const char *text, size_t length)
{
    if (!text)
        return put(at, "null");
    /* That leaves valid UTF-8 without control characters, in which JSON minds only two. */
    char escaped[STRING_SIZE];
    length = text_escape(escaped, sizeof escaped, text, length);
    *at++ = '"';
    for (size_t i = 0; i < length; i++) {
        if (escaped[i] == '"' || escaped[i] == '\\')
            *at++ = '\\';
        *at++ = escaped[i];
    }
    *at++ = '"';
    return at;
}

static char *put_text(char *at, const char *text)
{
    return put_string(at, text, text ? strlen(text) : 0);
}

static char *put_time(char *at)
{
    static _Thread_local time_t second = -1;
    static _Thread_local char text[sizeof "2000-01-01T00:00:00."];

    nanos now = clock_read(CLOCK_REALTIME);
    if (second != now / SECOND) {
        second = now / SECOND;
        struct tm parts;
        strftime(text, sizeof text, "%FT%T.", gmtime_r(&second, &parts));
    }
    return put(put_digits(put(at, text), (uint64_t)(now % SECOND / MILLISECOND), 3), "Z");
}

/* Most calls come from the same address as the one before. */
static char *put_client(char *at, const struct endpoint *client)
{
    static _Thread_local struct address address;
    static _Thread_local char text[ENDPOINT_TEXT_SIZE];

    if (!text[0] || !address_equal(&address, &client->address)) {
        address = client->address;
        endpoint_format(client, text);
        strrchr(text, ':')[1] = '\0';
    }
    return put_number(put(at, text), client->port);
}

void access_log_write(const struct call_record *record)
{
    if (!is_open)
        return;
    char line[LINE_SIZE];
    char *at = put_time(put(line, "{\"time\":\""));
    at = put_client(put(at, "\",\"client\":\""), record->client);
    at = put_text(put(at, "\",\"method\":"), record->method);
    at = put_text(put(at, ",\"host\":"), record->host);
    at = put_string(put(at, ",\"path\":"), record->path, record->path_length);
    at = put_number(put(at, ",\"status\":"), record->status);
    at = put_number(put(at, ",\"bytes_up\":"), record->bytes_up);
    at = put_number(put(at, ",\"bytes_down\":"), record->bytes_down);
    at = put_seconds(put(at, ",\"wait\":"), record->wait);
    at = put_seconds(put(at, ",\"upstream_time\":"), record->upstream_time);
    at = put(put(at, ",\"outcome\":\""), outcomes[record->outcome].name);
    at = put(at, "\"}\n");
    spool_write(&spool, line, (size_t)(at - line));
}
