/* The dispatcher as the operator and the settings change it. These may visit every host. */
#pragma once

#include "dispatch/dispatcher.h"

struct dispatcher_settings {
    unsigned max_requests;
    unsigned max_queued;
    unsigned dial_window;
    struct policies policies; /* must outlive their use */
};

/* Forgets limits set with dispatcher_set_limit. False, and nothing changes, for a limit of 0. */
bool dispatcher_configure(struct dispatcher *dispatcher,
                          const struct dispatcher_settings *settings);

/* Hosts can be shared once this has been set, which must precede the first call. */
void dispatcher_set_fleet(struct dispatcher *dispatcher, struct fleet_status status);

/*
 * A host stands for its whole group; NULL means the whole proxy, and resuming that resumes every
 * host too. A pause outlasts a reload, and holds no unlimited call. False for lack of memory or
 * for a limit of 0.
 */
bool dispatcher_pause(struct dispatcher *dispatcher, const char *host_name);
void dispatcher_resume(struct dispatcher *dispatcher, const char *host_name);
bool dispatcher_set_limit(struct dispatcher *dispatcher, const char *host_name, unsigned limit);

/* Whether the host has a call, or is remembered for one. */
bool dispatcher_has_seen(struct dispatcher *dispatcher, const char *host_name);
