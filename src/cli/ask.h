/* The commands' side of the control socket. Each function returns an exit status. */
#pragma once

#include "base/buffer.h"
#include "cli/command.h"

#include <jansson.h>

struct question {
    json_t *order;    /* taken over; NULL after a lack of memory */
    bool is_patient;  /* the answer may take any time */
    bool is_optional; /* with no daemon in reach, the answer is empty */
};

/* Finds the daemon and puts its answer in `text`, which must be empty; or says what went wrong. */
int ask_daemon(const struct invocation *invocation, struct question question, struct buffer *text);

/* Gives an order about the host that the user wrote, or with NULL about all, and prints the
 * daemon's sentence. */
int tell_daemon(const struct invocation *invocation, const char *host, long long limit);
