/* Questions put to /etc/hosts and the name servers through c-ares, which needs no thread. */
#pragma once

#include "base/loop.h"
#include "upstream/addresses.h"

struct name_query {
    struct addresses found;
    const char *error; /* if there are none */

    struct task *answered;
    struct channel *channel;
    unsigned place;
};

/* Posts the task to this thread's loop once it has the result. False for lack of memory. */
bool question_ask(struct name_query *question, struct loop *loop, const char *name,
                  struct task *answered);
/* Ends it, answered or not. Does nothing to a zeroed one. */
void question_withdraw(struct name_query *question);
