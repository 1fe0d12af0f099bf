/* IP addresses in one form: IPv4 is held as its IPv4-mapped IPv6 address. */
#pragma once

#include "base/common.h"

#include <netinet/in.h>
#include <sys/socket.h>

enum {
    ADDRESS_BITS = 128,
    IPV4_PREFIX_BITS = 96, /* add this to the length of an IPv4 prefix */
    ADDRESS_TEXT_SIZE = INET6_ADDRSTRLEN,
    ENDPOINT_TEXT_SIZE = ADDRESS_TEXT_SIZE + sizeof "[]:65535",
};

struct address {
    uint8_t bytes[16];
};

struct endpoint {
    struct address address;
    uint16_t port;
};

/* Takes every spelling that a resolver would: 127.0.0.1, 0x7f.1, 2130706433, ::ffff:127.0.0.1. */
bool address_parse(const char *text, struct address *address);
const char *address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE]);
bool address_equal(const struct address *a, const struct address *b);

/* The address with all but its first `bits` cleared. */
struct address address_masked(const struct address *address, unsigned bits);

bool address_is_ipv4(const struct address *address);
bool address_is_loopback(const struct address *address);
bool address_is_link_local(const struct address *address);
/* 0.0.0.0 or ::, which mean every address to a listener and this machine to a client. */
bool address_is_wildcard(const struct address *address);
/* Where a connection to it arrives: for a wildcard on loopback, and else at the address itself. */
struct address address_reached(const struct address *address);

/* False if the socket address is not an IP one. */
bool endpoint_from_socket(const struct sockaddr *from, struct endpoint *endpoint);
socklen_t endpoint_to_socket(const struct endpoint *endpoint, struct sockaddr_storage *to);
const char *endpoint_format(const struct endpoint *endpoint, char text[ENDPOINT_TEXT_SIZE]);
bool endpoint_equal(const struct endpoint *a, const struct endpoint *b);
