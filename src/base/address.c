#include "base/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

static const struct address ipv4_wildcard = {.bytes = {[10] = 0xff, [11] = 0xff}};

enum {
    IPV4_OFFSET = IPV4_PREFIX_BITS / 8
};

static struct address from_ipv4(const struct in_addr *ipv4)
{
    struct address address = ipv4_wildcard;
    memcpy(address.bytes + IPV4_OFFSET, ipv4, sizeof *ipv4);
    return address;
}

bool address_parse(const char *text, struct address *address)
{
    if (strchr(text, ':'))
        return inet_pton(AF_INET6, text, address->bytes) == 1;

    /* inet_aton reads the odd forms too, but slowly, and ignores whatever follows white space. */
    struct in_addr ipv4;
    if (inet_pton(AF_INET, text, &ipv4) != 1 &&
        (strpbrk(text, " \t\n\v\f\r") || !inet_aton(text, &ipv4)))
        return false;
    *address = from_ipv4(&ipv4);
    return true;
}

const char *address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE])
{
    if (address_is_ipv4(address))
        return inet_ntop(AF_INET, address->bytes + IPV4_OFFSET, text, ADDRESS_TEXT_SIZE);
    return inet_ntop(AF_INET6, address->bytes, text, ADDRESS_TEXT_SIZE);
}

bool address_equal(const struct address *a, const struct address *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

struct address address_masked(const struct address *address, unsigned bits)
{
    struct address masked = {0};
    memcpy(masked.bytes, address->bytes, bits / 8);
    if (bits % 8)
        masked.bytes[bits / 8] = address->bytes[bits / 8] & (uint8_t)(0xff00 >> bits % 8);
    return masked;
}

bool address_is_ipv4(const struct address *address)
{
    return memcmp(address->bytes, ipv4_wildcard.bytes, IPV4_OFFSET) == 0;
}

bool address_is_loopback(const struct address *address)
{
    if (address_is_ipv4(address))
        return address->bytes[IPV4_OFFSET] == 127;
    return memcmp(address->bytes, &in6addr_loopback, sizeof address->bytes) == 0;
}

bool address_is_link_local(const struct address *address)
{
    const uint8_t *bytes = address->bytes;
    if (address_is_ipv4(address))
        return bytes[IPV4_OFFSET] == 169 && bytes[IPV4_OFFSET + 1] == 254;
    return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80;
}

bool address_is_wildcard(const struct address *address)
{
    static const struct address ipv6_wildcard;
    return address_equal(address, &ipv4_wildcard) || address_equal(address, &ipv6_wildcard);
}

struct address address_reached(const struct address *address)
{
    struct address reached = *address;
    if (address_is_wildcard(address))
        address_parse(address_is_ipv4(address) ? "127.0.0.1" : "::1", &reached);
    return reached;
}

bool endpoint_from_socket(const struct sockaddr *from, struct endpoint *endpoint)
{
    if (from->sa_family == AF_INET) {
        struct sockaddr_in ipv4;
        memcpy(&ipv4, from, sizeof ipv4);
        *endpoint = (struct endpoint){from_ipv4(&ipv4.sin_addr), ntohs(ipv4.sin_port)};
        return true;
    }
    if (from->sa_family == AF_INET6) {
        struct sockaddr_in6 ipv6;
        memcpy(&ipv6, from, sizeof ipv6);
        memcpy(endpoint->address.bytes, &ipv6.sin6_addr, sizeof ipv6.sin6_addr);
        endpoint->port = ntohs(ipv6.sin6_port);
        return true;
    }
    return false;
}

socklen_t endpoint_to_socket(const struct endpoint *endpoint, struct sockaddr_storage *to)
{
    if (address_is_ipv4(&endpoint->address)) {
        struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(endpoint->port)};
        memcpy(&ipv4.sin_addr, endpoint->address.bytes + IPV4_OFFSET, sizeof ipv4.sin_addr);
        memcpy(to, &ipv4, sizeof ipv4);
        return sizeof ipv4;
    }
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(endpoint->port)};
    memcpy(&ipv6.sin6_addr, endpoint->address.bytes, sizeof ipv6.sin6_addr);
    memcpy(to, &ipv6, sizeof ipv6);
    return sizeof ipv6;
}

const char *endpoint_format(const struct endpoint *endpoint, char text[ENDPOINT_TEXT_SIZE])
{
    char address[ADDRESS_TEXT_SIZE];
    snprintf(text, ENDPOINT_TEXT_SIZE, address_is_ipv4(&endpoint->address) ? "%s:%u" : "[%s]:%u",
             address_format(&endpoint->address, address), endpoint->port);
    return text;
}

bool endpoint_equal(const struct endpoint *a, const struct endpoint *b)
{
    return a->port == b->port && address_equal(&a->address, &b->address);
}
