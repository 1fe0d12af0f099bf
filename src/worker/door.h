/*
 * All the listening sockets as one descriptor, from which any thread can accept clients while the
 * main thread opens and closes the sockets.
 */
#pragma once

#include "base/address.h"

#include <pthread.h>

enum {
    CLIENTS_AT_ONCE = 64 /* then a loop's other work has its turn */
};

struct entrance {
    int fd;
    struct endpoint bound;
    bool is_open;
};

struct arrival {
    int fd; /* non-blocking */
    struct endpoint client, listener;
};

struct door {
    int fd; /* readable while a client waits */
    pthread_mutex_t lock;
};

bool door_init(struct door *door);
void door_destroy(struct door *door);

/* Once an entrance is not open, no other thread touches it. */
void door_set(struct door *door, struct entrance *entrance, bool is_open);

/* These return 0, EAGAIN if nobody waits, or another errno value. */
int door_accept(struct door *door, struct arrival *arrival);
int entrance_accept(const struct entrance *entrance, struct arrival *arrival);
