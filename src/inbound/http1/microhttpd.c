#include "inbound/http1/microhttpd.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    TCP_STATE_CLOSE_WAIT = 8,
    MOST_LOOKS = 64,
};

/* The library that runs may be newer than its header. */
unsigned microhttpd_single_threaded(void)
{
    return 1U << 19;
}

void microhttpd_hide_query(const char *target)
{
    char *query = strchr((char *)target, '?');
    if (query && query[1])
        query[1] = '\0';
}

static const char HIDDEN = '\1'; /* which no valid value has */

void microhttpd_hide_expectation(const struct fields *fields)
{
    const struct field *expect = fields_find(fields, "Expect");
    if (expect && text_is(expect->value, expect->value_length, "100-continue"))
        *(char *)expect->value = HIDDEN;
}

void microhttpd_show_expectation(struct request_fields *fields)
{
    struct field *expect = (struct field *)fields_find(&fields->list, "Expect");
    if (expect && expect->value_length == strlen("100-continue") && expect->value[0] == HIDDEN) {
        expect->value = memcpy(fields->expectation, expect->value, expect->value_length);
        fields->expectation[0] = '1';
    }
}

static bool is_filler(const char *from, const char *to, const char *head_end)
{
    if (from > to || to > head_end)
        return false;
    for (; from < to; from++)
        if (*from != '\0' && !is_blank(*from))
            return false;
    return true;
}

/* It parses in place, so each of those shows as bytes that are in none of the parts reported. */
bool microhttpd_read_whole_head(const char *head, size_t size, const char *target_end,
                                const char *version, const struct fields *fields)
{
    if (MHD_get_version()[0] != '0')
        return true;
    const char *end = head + size;
    if (!target_end || !is_filler(target_end, version, end))
        return false;
    const char *covered = version + strlen(version);
    for (size_t i = 0; i < fields->count; i++) {
        const struct field *field = &fields->at[i];
        if (!is_filler(covered, field->name, end) ||
            !is_filler(field->name + field->name_length, field->value, end))
            return false;
        covered = field->value + field->value_length;
    }
    return is_filler(covered, end, end);
}

bool microhttpd_will_decode_chunks(struct MHD_Connection *connection)
{
    const char *coding =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_TRANSFER_ENCODING);
    return coding && strcasecmp(coding, "chunked") == 0;
}

const char *microhttpd_value(const char *value)
{
    return value[0] ? value : " ";
}

/* It does so with those that have a time-out of their own. */
void microhttpd_keep_in_view(struct MHD_Connection *connection)
{
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, 1U);
}

static int64_t bytes_unread(int fd)
{
    int unread = 0;
    return ioctl(fd, FIONREAD, &unread) == 0 ? unread : -1;
}

int64_t microhttpd_bytes_read(const struct stream *stream)
{
    int64_t unread = bytes_unread(stream->fd);
    if (unread >= 0 && stream->layer)
        return (int64_t)stream->layer->bytes_fed(stream) - unread;

    /* The two figures must be of one moment, and more may be arriving. */
    struct tcp_info info = {0};
    int64_t before = -1;
    for (unsigned i = 0; i < MOST_LOOKS && unread != before; i++) {
        socklen_t size = sizeof info;
        if (getsockopt(stream->fd, IPPROTO_TCP, TCP_INFO, &info, &size) != 0)
            return -1;
        before = unread;
        unread = bytes_unread(stream->fd);
    }
    if (unread < 0 || unread != before)
        return -1;
    /* The kernel counts the end of the stream as a byte. */
    return (int64_t)info.tcpi_bytes_received - (info.tcpi_state == TCP_STATE_CLOSE_WAIT) - unread;
}

int microhttpd_swap_socket(int fd, int stand_in)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy >= 0)
        dup3(stand_in, fd, O_CLOEXEC);
    return copy;
}
