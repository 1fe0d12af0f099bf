/* What is said to people, the same in the terminal and on the live page. */
#pragma once

#include "dispatch/snapshot.h"
#include "report/cell.h"
#include "report/counters.h"

/* ", 3 failed"; empty for 0. */
struct cell words_unless_none(uint64_t count, const char *what);

/* ", 5 refused, 1 gave up waiting", without those that are 0. */
struct cell words_setbacks(const struct call_counts *counts);

/* "rate 2/s, 1.5s left"; empty if nothing holds it. */
struct cell words_hold(const struct host_snapshot *host);

/* "tokens, bucket search, credential 2" */
struct cell words_quota(const struct quota_snapshot *quota);

/* A sentence for each kind of trouble that a host has had. */
struct troubles {
    struct cell sentences[4];
    size_t count;
};

void words_troubles(const struct host_snapshot *host, struct troubles *troubles);
