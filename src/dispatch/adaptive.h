/*
 * The search for a limit that a server does not publish. The limit grows by one for each answer
 * until the first refusal, and by one for each round of answers afterwards; a refusal takes a
 * quarter off. The step back up to a limit that was refused is taken rarely, since each try of it
 * costs a refusal.
 */
#pragma once

#include "base/common.h"

struct adaptive {
    unsigned limit;      /* 0 until the search begins */
    unsigned refused_at; /* the limit at the last refusal; 0 if there was none */
    unsigned accepted;   /* answers since the limit last changed */
    int64_t cut_serial;  /* calls with serials up to this started before the last cut */
};

/* A call was answered while `running` calls ran. The limit stays within `most`. */
void adaptive_accept(struct adaptive *adaptive, int64_t serial, unsigned running, unsigned most);

/* A call was refused. `last_serial` is the newest that any call has. */
void adaptive_refuse(struct adaptive *adaptive, int64_t serial, int64_t last_serial);
