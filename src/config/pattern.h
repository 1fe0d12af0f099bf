/* One pattern for hosts, as every setting that takes one writes it. */
#pragma once

#include "base/authority.h"

/* For one name, a later kind is more specific. */
enum pattern_kind {
    PATTERN_ANY,        /* "*" */
    PATTERN_DOMAIN,     /* ".example.com" */
    PATTERN_SUBDOMAINS, /* "*.example.com" */
    PATTERN_NAME,       /* "example.com" */
    PATTERN_RANGE,      /* "10.0.0.0/8", or one address */
};

/* Has no padding, so that its first pattern_size bytes can be hashed and compared. */
struct pattern {
    uint16_t port; /* 0 for every port */
    uint8_t kind;
    uint8_t bits; /* of a range, counted as for IPv6; else 0 */
    union {
        struct address address;
        char name[NAME_SIZE];
    };
};

enum {
    PATTERN_TEXT_SIZE = AUTHORITY_TEXT_SIZE + sizeof "*./128"
};

/* Returns NULL, or a constant phrase that says what is wrong. */
const char *pattern_parse(const char *text, struct pattern *pattern);
const char *pattern_format(const struct pattern *pattern, char text[PATTERN_TEXT_SIZE]);

/* The patterns that match just this. */
struct pattern pattern_of_authority(const struct authority *authority);
struct pattern pattern_of_address(const struct address *address, uint16_t port);

size_t pattern_size(const struct pattern *pattern);

/* Whether all that it matches is this machine. */
bool pattern_is_loopback(const struct pattern *pattern);
