/* Makes sockets ready to accept clients from. Failures leave their cause in errno. */
#pragma once

#include "worker/door.h"

/* With `share_port`, it is bound beside sockets for which socket_share_port is on.
 * `is_early` tells that the machine does not have the address yet. */
bool socket_listen(const struct endpoint *endpoint, bool share_port, struct entrance *entrance,
                   bool *is_early);

/* False unless `fd` is a listening TCP socket. */
bool socket_inherit(int fd, struct entrance *entrance);

void socket_share_port(int fd, bool share);
