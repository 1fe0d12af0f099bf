#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LARGEST_FILE (16 * KIB * KIB)

static const char *read_all(int fd, struct buffer *content)
{
    char chunk[16 * KIB];
    for (;;) {
        ssize_t size = read(fd, chunk, sizeof chunk);
        if (size == 0)
            return buffer_append(content, "", 1) ? NULL : strerror(ENOMEM);
        if (size < 0 && errno == EINTR)
            continue;
        if (size < 0)
            return strerror(errno);
        if (buffer_size(content) + (size_t)size > LARGEST_FILE)
            return "it is larger than 16 MiB";
        if (!buffer_append(content, chunk, (size_t)size))
            return strerror(ENOMEM);
    }
}

const char *file_read(const char *path, struct buffer *content)
{
    /* Opening never waits for a named pipe's writer, but reading waits for one that is there. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        return strerror(errno);
    struct stat status = {0};
    if (fstat(fd, &status) == 0)
        buffer_reserve(content, MIN((size_t)status.st_size, LARGEST_FILE) + 1);
    const char *problem = fcntl(fd, F_SETFL, 0) < 0 ? strerror(errno) : read_all(fd, content);
    /* A reload must not take a pipe that was read at the start for an empty file. */
    if (!problem && buffer_size(content) == 1 && S_ISFIFO(status.st_mode))
        problem = "it is a pipe with nothing in it";
    close(fd);
    return problem;
}

static void tidy(char *text)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    const char *from = text;
    if (strncmp(from, byte_order_mark, strlen(byte_order_mark)) == 0)
        from += strlen(byte_order_mark);
    if (from == text && !strchr(text, '\r'))
        return;
    for (; *from; from++) {
        if (*from != '\r')
            *text++ = *from;
        else if (from[1] != '\n')
            *text++ = '\n';
    }
    *text = '\0';
}

const char *text_file_read(const char *path, struct buffer *text)
{
    const char *problem = file_read(path, text);
    if (buffer_size(text) > 1 && memchr(buffer_data(text), '\0', buffer_size(text) - 1))
        return "it holds NUL bytes, as UTF-16 does; save it as UTF-8";
    if (!problem)
        tidy(buffer_data(text));
    return problem;
}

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

bool make_directories(const char *directory)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", directory);
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (access(path, F_OK) != 0 && mkdir(path, 0755) != 0 && errno != EEXIST)
            return false;
        *slash = '/';
    }
    return access(path, F_OK) == 0 || mkdir(path, 0755) == 0 || errno == EEXIST;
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

bool directory_is_kept_by(const char *path, uid_t user, mode_t forbidden)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return false;
    errno = EPERM;
    return S_ISDIR(status.st_mode) && status.st_uid == user && !(status.st_mode & forbidden);
}
