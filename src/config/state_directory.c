#include "config/state_directory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool state_directory(char directory[PATH_MAX])
{
    const struct {
        const char *base, *rest;
    } places[] = {
        {getenv("STATE_DIRECTORY"), ""},
        {getenv("XDG_STATE_HOME"), "/headgate"},
        {getenv("HOME"), "/.local/state/headgate"},
    };
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (places[i].base && places[i].base[0] &&
            snprintf(directory, PATH_MAX, "%s%s", places[i].base, places[i].rest) < PATH_MAX)
            return true;
    return false;
}

void make_directories(const char *directory)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", directory);
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0755);
        *slash = '/';
    }
    mkdir(path, 0755);
}

bool file_replace(const char *path, const void *content, size_t size, mode_t mode)
{
    char draft[PATH_MAX + sizeof ".XXXXXX"];
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return false;
    errno = ENOSPC; /* which is what a short write means */
    bool is_replaced = write(fd, content, size) == (ssize_t)size && fchmod(fd, mode) == 0 &&
                       rename(draft, path) == 0;
    int error = errno;
    if (!is_replaced)
        unlink(draft);
    close(fd);
    errno = error;
    return is_replaced;
}
