#include "inspect/hello.h"

#include "base/cursor.h"

#include <openssl/ssl.h>
#include <string.h>

enum {
    VERSION_AND_RANDOM = 2 + SSL3_RANDOM_SIZE
};

static bool is_text(struct cursor bytes, const char *text)
{
    return bytes.left == strlen(text) && memcmp(bytes.at, text, bytes.left) == 0;
}

static void read_protocols(struct cursor list, struct hello *hello)
{
    hello->names_protocols = true;
    while (list.left > 0) {
        struct cursor name = cursor_vector(&list, 1);
        hello->offers_h2 |= is_text(name, "h2");
        hello->offers_http_1 |= is_text(name, "http/1.1") || is_text(name, "http/1.0");
    }
}

static void read_server_name(struct cursor list, struct hello *hello)
{
    size_t kind = cursor_number(&list, 1);
    struct cursor name = cursor_vector(&list, 2);
    if (kind == TLSEXT_NAMETYPE_host_name && name.at && name.left < sizeof hello->server_name)
        *(char *)mempcpy(hello->server_name, name.at, name.left) = '\0';
}

static enum hello_state read_message(struct cursor message, struct hello *hello)
{
    size_t kind = cursor_number(&message, 1);
    size_t length = cursor_number(&message, 3);
    if (message.at && (kind != SSL3_MT_CLIENT_HELLO || length > LARGEST_HELLO))
        return HELLO_NOT_TLS;
    struct cursor body = cursor_take(&message, length);
    if (!body.at)
        return HELLO_INCOMPLETE;

    cursor_take(&body, VERSION_AND_RANDOM);
    cursor_vector(&body, 1); /* the session */
    cursor_vector(&body, 2); /* cipher suites */
    cursor_vector(&body, 1); /* compression methods */
    struct cursor extensions = body.left > 0 ? cursor_vector(&body, 2) : body;
    *hello = (struct hello){0};
    while (extensions.left > 0) {
        size_t type = cursor_number(&extensions, 2);
        struct cursor content = cursor_vector(&extensions, 2);
        if (type == TLSEXT_TYPE_application_layer_protocol_negotiation)
            read_protocols(cursor_vector(&content, 2), hello);
        else if (type == TLSEXT_TYPE_server_name)
            read_server_name(cursor_vector(&content, 2), hello);
    }
    return extensions.at ? HELLO_WHOLE : HELLO_NOT_TLS;
}

enum hello_state hello_read(const uint8_t *data, size_t size, struct hello *hello)
{
    /* The message may be spread over several records. */
    uint8_t message[LARGEST_HELLO];
    size_t gathered = 0;
    size = MIN(size, sizeof message);
    for (size_t at = 0; at < size;) {
        if (data[at] != SSL3_RT_HANDSHAKE || (at + 1 < size && data[at + 1] != SSL3_VERSION_MAJOR))
            return HELLO_NOT_TLS;
        if (size - at < SSL3_RT_HEADER_LENGTH)
            break;
        size_t length = (size_t)data[at + 3] << 8 | data[at + 4];
        at += SSL3_RT_HEADER_LENGTH;
        length = MIN(length, size - at);
        memcpy(message + gathered, data + at, length);
        gathered += length;
        at += length;

        enum hello_state state = read_message((struct cursor){message, gathered}, hello);
        if (state != HELLO_INCOMPLETE)
            return state;
    }
    return size < sizeof message ? HELLO_INCOMPLETE : HELLO_NOT_TLS;
}
