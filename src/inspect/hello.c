#include "inspect/hello.h"

#include <ctype.h>
#include <gnutls/gnutls.h>
#include <string.h>

enum {
    RECORD_HEADER = 5,
    MESSAGE_HEADER = 4,
    HANDSHAKE_RECORD = 22,
    SERVER_NAME_EXTENSION = 0,
    SERVER_NAME_HEADER = 5,
    ALPN_EXTENSION = 16,
};

/* After the list's length, each name follows a byte that gives its own. */
static bool offers_http_1(const unsigned char *list, size_t size)
{
    for (size_t at = 2; at < size && at + list[at] < size; at += 1U + list[at])
        if (list[at] == strlen("http/1.1") &&
            memcmp(list + at + 1, "http/1.", strlen("http/1.")) == 0)
            return true;
    return false;
}

/* GnuTLS ends the handshake over any other character, such as an underscore. */
static bool names_a_plain_host(const unsigned char *list, size_t size)
{
    for (size_t at = SERVER_NAME_HEADER; at < size; at++)
        if (!isalnum(list[at]) && list[at] != '-' && list[at] != '.')
            return false;
    return true;
}

static int on_extension(void *context, unsigned type, const unsigned char *data, unsigned size)
{
    bool *can_be_served = context;
    if (type == ALPN_EXTENSION)
        *can_be_served &= offers_http_1(data, size);
    else if (type == SERVER_NAME_EXTENSION)
        *can_be_served &= names_a_plain_host(data, size);
    return 0;
}

static enum hello_verdict judge_message(uint8_t *message, size_t size)
{
    if (size < MESSAGE_HEADER)
        return HELLO_INCOMPLETE;
    unsigned length = (unsigned)message[1] << 16 | (unsigned)message[2] << 8 | message[3];
    if (message[0] != GNUTLS_HANDSHAKE_CLIENT_HELLO || length > LARGEST_HELLO)
        return HELLO_OPAQUE;
    if (size < MESSAGE_HEADER + length)
        return HELLO_INCOMPLETE;

    bool can_be_served = true;
    const gnutls_datum_t hello = {message + MESSAGE_HEADER, length};
    int result = gnutls_ext_raw_parse(&can_be_served, on_extension, &hello,
                                      GNUTLS_EXT_RAW_FLAG_TLS_CLIENT_HELLO);
    bool is_read = result >= 0 || result == GNUTLS_E_REQUESTED_DATA_NOT_AVAILABLE;
    return is_read && can_be_served ? HELLO_SPEAKS_HTTP : HELLO_OPAQUE;
}

enum hello_verdict hello_judge(const uint8_t *data, size_t size)
{
    /* The message may be spread over several records. */
    uint8_t message[LARGEST_HELLO];
    size_t gathered = 0;
    size = MIN(size, sizeof message);
    for (size_t at = 0; at < size;) {
        if (data[at] != HANDSHAKE_RECORD || (at + 1 < size && data[at + 1] != 3))
            return HELLO_OPAQUE;
        if (size - at < RECORD_HEADER)
            break;
        size_t length = (size_t)data[at + 3] << 8 | data[at + 4];
        at += RECORD_HEADER;
        length = MIN(length, size - at);
        memcpy(message + gathered, data + at, length);
        gathered += length;
        at += length;

        enum hello_verdict verdict = judge_message(message, gathered);
        if (verdict != HELLO_INCOMPLETE)
            return verdict;
    }
    return size < sizeof message ? HELLO_INCOMPLETE : HELLO_OPAQUE;
}
