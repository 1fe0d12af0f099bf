/* Where the control socket is, and which daemon gets it. */
#pragma once

#include "base/common.h"

#include <limits.h>
#include <sys/stat.h>

#define SYSTEM_CONTROL_SOCKET "/run/headgate/control"

/* The default socket of this user's or this service's daemon. False, with errno set, if there is
 * no safe place for one. */
bool control_socket_default(char path[PATH_MAX], bool for_daemon);

/* A blocking socket whose operations give up after `patience` seconds; or -1 and errno. */
int control_socket_connect(const char *path, int patience);

struct control_socket {
    int fd;
    char path[PATH_MAX];
    struct stat file; /* to tell it from a successor */
};

/* Listens on `path`, replacing a socket on which nobody does. Returns NULL, or the obstacle. */
const char *control_socket_claim(struct control_socket *claim);
void control_socket_release(struct control_socket *claim);
