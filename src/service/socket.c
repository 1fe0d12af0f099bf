#include "service/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

enum {
    KEEP_ALIVE_SECONDS = 60,
    BACKLOG = INT_MAX, /* the kernel lowers it to net.core.somaxconn */
};

static bool set_flag(int fd, int level, int name, bool on)
{
    int value = on;
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

void socket_share_port(int fd, bool share)
{
    set_flag(fd, SOL_SOCKET, SO_REUSEPORT, share);
}

/* Loopback cannot be congested, and a default such as BBR would pace it with a timer for each
 * burst. Reno is always built in and allowed. */
static void spare_loopback_pacing(const struct entrance *entrance)
{
    static const char reno[] = "reno";
    if (address_is_loopback(&entrance->bound.address))
        setsockopt(entrance->fd, IPPROTO_TCP, TCP_CONGESTION, reno, sizeof reno - 1);
}

/* Accepted sockets inherit these options, which saves system calls for each. Keep-alive is all that
 * ends an idle tunnel whose client has vanished. */
static bool finish(struct entrance *entrance)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    const int idle = KEEP_ALIVE_SECONDS;
    bool is_ready = set_flag(entrance->fd, IPPROTO_TCP, TCP_NODELAY, true) &&
                    set_flag(entrance->fd, SOL_SOCKET, SO_KEEPALIVE, true) &&
                    setsockopt(entrance->fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle, sizeof idle) == 0 &&
                    getsockname(entrance->fd, (struct sockaddr *)&address, &size) == 0 &&
                    endpoint_from_socket((struct sockaddr *)&address, &entrance->bound);
    if (is_ready)
        spare_loopback_pacing(entrance);
    return is_ready;
}

static bool bind_now_or_early(const struct endpoint *endpoint, int fd, bool *is_early)
{
    struct sockaddr_storage address;
    socklen_t size = endpoint_to_socket(endpoint, &address);
    if (bind(fd, (struct sockaddr *)&address, size) == 0)
        return true;

    /* A bridge may come up later; a missing ::1 means that IPv6 is switched off. */
    *is_early = errno == EADDRNOTAVAIL && !address_is_loopback(&endpoint->address);
    return *is_early && set_flag(fd, IPPROTO_IP, IP_FREEBIND, true) &&
           bind(fd, (struct sockaddr *)&address, size) == 0;
}

bool socket_listen(const struct endpoint *endpoint, bool share_port, struct entrance *entrance,
                   bool *is_early)
{
    bool is_ipv4 = address_is_ipv4(&endpoint->address);
    int fd = socket(is_ipv4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;

    *entrance = (struct entrance){.fd = fd};
    socket_share_port(fd, share_port);
    if (set_flag(fd, SOL_SOCKET, SO_REUSEADDR, true) &&
        (is_ipv4 || set_flag(fd, IPPROTO_IPV6, IPV6_V6ONLY, true)) &&
        bind_now_or_early(endpoint, fd, is_early) && listen(fd, BACKLOG) == 0 && finish(entrance)) {
        socket_share_port(fd, false);
        return true;
    }
    int cause = errno;
    close(fd);
    errno = cause;
    return false;
}

bool socket_inherit(int fd, struct entrance *entrance)
{
    *entrance = (struct entrance){.fd = fd};
    return sd_is_socket_inet(fd, AF_UNSPEC, SOCK_STREAM, true, 0) > 0 &&
           fcntl(fd, F_SETFL, O_NONBLOCK) == 0 && finish(entrance);
}
