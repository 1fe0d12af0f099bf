/* A name or address with a port, in the one spelling that limits and rules are keyed by. */
#pragma once

#include "base/address.h"

enum {
    NAME_SIZE = 254,
    AUTHORITY_TEXT_SIZE = NAME_SIZE + sizeof "[]:65535",
};

struct authority {
    uint16_t port; /* 0 if none was written */
    bool is_address;
    struct address address; /* if is_address */
    /* Lower-case ASCII of [a-z0-9._-] without a trailing dot, or an address without brackets. */
    char name[NAME_SIZE];
};

/*
 * Reads "name", "name:port", "[v6]", "[v6]:port" or a bare IPv6 address. Non-ASCII names become
 * punycode. Returns NULL, or a constant phrase that says what is wrong.
 */
const char *authority_parse(const char *text, size_t length, struct authority *authority);

bool authority_equal(const struct authority *a, const struct authority *b);

/* "name:port" or "[v6]:port". */
const char *authority_format(const struct authority *authority, char text[AUTHORITY_TEXT_SIZE]);

/* Whether this spelling always means this machine: localhost, its subdomains, or such an address.
 */
bool authority_is_loopback(const struct authority *authority);

/*
 * The host that limits apply to: the name, or on loopback the name and the port, so that local
 * services that call each other cannot deadlock. authority_parse reads it back.
 */
const char *authority_host(const struct authority *authority, char host[AUTHORITY_TEXT_SIZE]);
