/* Makes sockets ready to accept clients from. Failures leave their cause in errno. */
#pragma once

#include "base/address.h"

struct listening_socket {
    int fd;
    struct endpoint bound; /* with the real port */
    bool is_early;         /* the machine did not have the address yet */
};

/* With `share_port`, it is bound beside sockets for which socket_share_port is on. */
bool socket_listen(const struct endpoint *endpoint, bool share_port,
                   struct listening_socket *listening);

/* False unless `fd` is a listening TCP socket. */
bool socket_inherit(int fd, struct listening_socket *listening);

void socket_share_port(int fd, bool share);
