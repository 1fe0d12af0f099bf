/*
 * Whenever a connection is resumed, libmicrohttpd looks through all the suspended ones. Spreading
 * connections over many small daemons, the shards, keeps that short however many calls wait.
 */
#pragma once

#include "base/loop.h"
#include "inbound/http1/microhttpd.h"

/*
 * libmicrohttpd keeps both heads, a copy of the cookies and its index in one block. It
 * zeroes that for each request, and maps a large one afresh for each connection.
 */
enum block_size {
    BLOCK_SMALL = 6 * KIB,
    BLOCK_LARGE = 64 * KIB,
};

enum {
    BLOCK_BYTES_PER_VALUE = 64 /* in the index, for each field and cookie */
};

/* A connection in libmicrohttpd's hands. Suspending or resuming one that is not does nothing. */
struct member {
    struct shard *shard;
    struct MHD_Connection *connection;
    enum block_size block_size;
    enum member_state {
        MEMBER_ACTIVE,
        MEMBER_TO_SUSPEND, /* when the daemon's run ends */
        MEMBER_SUSPENDED,
    } state;
    struct member *prev, *next;
};

struct shard_events {
    void *(*on_target)(void *unused, const char *target, struct MHD_Connection *connection);
    MHD_AccessHandlerCallback on_step;
    MHD_RequestCompletedCallback on_completed;
    /* After member_suspend_soon. */
    void (*on_suspended)(struct member *member);
    /* It has been closed, and its socket is about to be. */
    void (*on_gone)(struct member *member);
};

struct shards {
    struct loop *loop;
    const struct shard_events *events;
    struct shard *with_room[2]; /* of small and of large blocks */
    struct member *arriving;
};

/* They must have no members. */
void shards_destroy(struct shards *shards);

/* The socket is closed if this fails. */
bool member_join(struct member *member, struct shards *shards, int fd, enum block_size block_size);
struct member *member_of(struct MHD_Connection *connection);

void member_suspend(struct member *member);
/*
 * Left to itself, libmicrohttpd adds a connection to its epoll set after each response, removes it
 * at the next suspension, and tries a read in vain at the resume. A connection that is suspended
 * between runs, both for its response and for its next request, costs none of those.
 */
void member_suspend_soon(struct member *member);
/* A request has moved on: takes back member_suspend_soon, and the daemon is not run in vain. */
void member_note_progress(struct member *member);
void member_resume(struct member *member);
void member_run_soon(struct member *member);
/* Makes sure that libmicrohttpd lets go of a connection that has ended. */
void member_see_off(struct member *member);
