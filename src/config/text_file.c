#include "config/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LARGEST_FILE (16 * KIB * KIB)

static const char *read_all(int fd, struct buffer *text)
{
    char chunk[16 * KIB];
    for (;;) {
        ssize_t size = read(fd, chunk, sizeof chunk);
        if (size == 0)
            return buffer_append(text, "", 1) ? NULL : strerror(ENOMEM);
        if (size < 0 && errno == EINTR)
            continue;
        if (size < 0)
            return strerror(errno);
        if (memchr(chunk, '\0', (size_t)size))
            return "it holds NUL bytes, as UTF-16 does; save it as UTF-8";
        if (buffer_size(text) + (size_t)size > LARGEST_FILE)
            return "it is larger than 16 MiB";
        if (!buffer_append(text, chunk, (size_t)size))
            return strerror(ENOMEM);
    }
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
    /* Opening never waits for a named pipe's writer, but reading waits for one that is there. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        return strerror(errno);
    struct stat status = {0};
    if (fstat(fd, &status) == 0)
        buffer_reserve(text, MIN((size_t)status.st_size, LARGEST_FILE) + 1);
    const char *problem = fcntl(fd, F_SETFL, 0) < 0 ? strerror(errno) : read_all(fd, text);
    /* A reload must not take a pipe that was read at the start for an empty file. */
    if (!problem && buffer_size(text) == 1 && S_ISFIFO(status.st_mode))
        problem = "it is a pipe with nothing in it";
    close(fd);
    if (!problem)
        tidy(buffer_data(text));
    return problem;
}
