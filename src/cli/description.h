/* What a daemon says of itself to its clients; see service/publication.h. */
#pragma once

#include "cli/command.h"

#include <jansson.h>

struct description {
    json_t *owner; /* of the strings */
    struct endpoint endpoint;
    json_int_t user;
    int needs_password, inspects_by_rule;
    const char *ca, *mark; /* NULL if it inspects nothing */
    const char *folder;    /* may be NULL */
};

/* Fills a zeroed one, or says what went wrong. Returns an exit status. */
int description_fetch(const struct invocation *invocation, struct description *daemon);
void description_free(struct description *daemon);
