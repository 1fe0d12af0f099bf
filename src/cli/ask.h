/* The commands' side of the control socket. */
#pragma once

#include "base/buffer.h"
#include "cli/command.h"

#include <jansson.h>

struct question {
    json_t *order;    /* taken over; NULL after a lack of memory */
    bool is_patient;  /* the answer may take any time */
    bool is_optional; /* with no daemon in reach, the answer is empty */
};

/* Finds the daemon and puts its answer in `text`, which must be empty; or says what went wrong.
 * Returns an exit status. */
int ask_daemon(const struct invocation *invocation, struct question question, struct buffer *text);
