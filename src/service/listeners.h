/* The listening sockets, bound here or inherited. */
#pragma once

#include "worker/workers.h"

/* At first, all but `workers` is zero. */
struct listeners {
    struct workers *workers;
    struct listener *open;
    struct listener *staged;
    bool is_held, is_retired;
};

/* Takes over `count` sockets from the service manager. They stay open whatever a reload says. */
bool listeners_inherit(struct listeners *listeners, int count, struct config_error *error);

/*
 * New settings take effect in two steps, so that a reload can fail as a whole: staging does all
 * that can fail, and is followed by a commit or, also if it failed, a rollback.
 */
bool listeners_stage(struct listeners *listeners, const struct config *config,
                     struct config_error *error);
void listeners_commit(struct listeners *listeners);
void listeners_roll_back(struct listeners *listeners);

/* While held, new clients wait in the kernel's backlog. */
void listeners_hold(struct listeners *listeners, bool held);

/* Closes the sockets that were bound here, after accepting the clients that this would reset.
 * Those of an inherited socket stay in its backlog, for the next daemon. */
void listeners_retire(struct listeners *listeners);

/* Closes whatever is still open, and accepts no one. */
void listeners_close(struct listeners *listeners);

/* The first one's address, with its real port; not once they are retired. */
const struct endpoint *listeners_first(const struct listeners *listeners);
