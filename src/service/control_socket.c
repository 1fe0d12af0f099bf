#include "service/control_socket.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    SOCKET_MODE = 0660, /* the whole of the access rule: owner, group and root */
    DIRECTORY_MODE = 0755,
    LOCK_ATTEMPTS = 200,
    LOCK_PAUSE_MICROSECONDS = 5000,
};

static const char *absolute_path_in(const char *variable)
{
    const char *path = getenv(variable);
    return path && path[0] == '/' ? path : NULL;
}

static bool is_private_directory(const char *path)
{
    return directory_is_kept_by(path, geteuid(), S_IRWXG | S_IRWXO);
}

bool control_socket_default(char path[PATH_MAX], bool for_daemon)
{
    char of_login[32];
    char stand_in[32];
    snprintf(of_login, sizeof of_login, "/run/user/%u", geteuid());
    snprintf(stand_in, sizeof stand_in, "/tmp/headgate-%u", geteuid());

    /* Under cron or su the variable is unset; in a container the directory is missing too. */
    const char *of_service = absolute_path_in("RUNTIME_DIRECTORY");
    const char *of_user = absolute_path_in("XDG_RUNTIME_DIR");
    if (of_service) {
        snprintf(path, PATH_MAX, "%.*s/control", (int)strcspn(of_service, ":"), of_service);
    } else if (of_user || is_private_directory(of_login)) {
        snprintf(path, PATH_MAX, "%s/headgate/control", of_user ?: of_login);
    } else if (geteuid() == 0) {
        stpcpy(path, SYSTEM_CONTROL_SOCKET);
    } else {
        snprintf(path, PATH_MAX, "%s/control", stand_in);
        if (for_daemon)
            mkdir(stand_in, S_IRWXU);
        return is_private_directory(stand_in);
    }
    return true;
}

static int new_socket(const char *path, int flags, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address->sun_path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    stpcpy(address->sun_path, path);
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
}

int control_socket_connect(const char *path, int patience)
{
    struct sockaddr_un address;
    int fd = new_socket(path, 0, &address);
    if (fd < 0)
        return -1;
    const struct timeval timeout = {.tv_sec = patience};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    if (connect(fd, (const struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    close(fd);
    return -1;
}

/* Two daemons that start together must not both find a socket stale, nor one that the other has
 * bound but does not listen on yet. Returns the lock, or -1. */
static int lock_directory_of(const char *path)
{
    char copy[PATH_MAX];
    stpcpy(copy, path);
    const char *directory = dirname(copy);
    if (mkdir(directory, DIRECTORY_MODE) != 0 && errno != EEXIST)
        return -1;
    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0)
            return fd;
        usleep(LOCK_PAUSE_MICROSECONDS);
    }
    close(fd);
    return -1;
}

static const char *remove_if_stale(const char *path)
{
    struct stat file;
    if (lstat(path, &file) != 0)
        return errno == ENOENT ? NULL : strerror(errno);
    if (!S_ISSOCK(file.st_mode))
        return "it exists and is not a socket";

    int probe = control_socket_connect(path, 1);
    if (probe >= 0)
        close(probe);
    if (probe >= 0 || errno == EAGAIN)
        return "another daemon is listening on it";
    return errno == ECONNREFUSED && unlink(path) == 0 ? NULL : strerror(errno);
}

static const char *start_listening(struct control_socket *claim)
{
    struct sockaddr_un address;
    claim->fd = new_socket(claim->path, SOCK_NONBLOCK, &address);
    if (claim->fd < 0)
        return strerror(errno);
    /* Nobody can connect before the listen, so the mode is in force from the first. */
    if (bind(claim->fd, (const struct sockaddr *)&address, sizeof address) == 0 &&
        chmod(claim->path, SOCKET_MODE) == 0 && lstat(claim->path, &claim->file) == 0 &&
        listen(claim->fd, SOMAXCONN) == 0)
        return NULL;
    const char *obstacle = strerror(errno);
    close(claim->fd);
    return obstacle;
}

const char *control_socket_claim(struct control_socket *claim)
{
    int lock = lock_directory_of(claim->path);
    if (lock < 0)
        return errno == EWOULDBLOCK ? "its directory stays locked" : strerror(errno);
    const char *obstacle = remove_if_stale(claim->path) ?: start_listening(claim);
    close(lock);
    return obstacle;
}

void control_socket_release(struct control_socket *claim)
{
    struct stat file;
    if (lstat(claim->path, &file) == 0 && file.st_dev == claim->file.st_dev &&
        file.st_ino == claim->file.st_ino)
        unlink(claim->path);
    close(claim->fd);
}
