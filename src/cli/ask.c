#include "cli/ask.h"

#include "service/control_socket.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    PATIENCE_SECONDS = 10,
    READ_SIZE = 256 * KIB,
};

#define HOW_TO_START "start one with 'headgate serve' or 'systemctl start headgate'"

/* Tries each path that is not NULL, until one is more than a place where no daemon is. */
static int connect_to_first(const char *const *paths, size_t count, struct question question,
                            int *fd)
{
    const char *first = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!paths[i])
            continue;
        first = first ?: paths[i];
        *fd = control_socket_connect(paths[i], question.is_patient ? 0 : PATIENCE_SECONDS);
        if (*fd >= 0)
            return EXIT_SUCCESS;
        if (question.is_optional)
            continue;
        if (errno == EACCES)
            return cli_failure("permission denied: %s is for the daemon's user, its group and root",
                               paths[i]);
        if (errno != ENOENT && errno != ECONNREFUSED)
            return cli_failure("cannot reach the daemon at %s: %s", paths[i], strerror(errno));
    }
    if (question.is_optional)
        return EXIT_SUCCESS;
    return cli_failure("no daemon is running (none listens on %s); " HOW_TO_START, first);
}

static int find_daemon(const struct invocation *invocation, struct question question, int *fd)
{
    /* A fault in a file that the user did not name must not hide a daemon that is running. */
    struct config_error error;
    const struct config_overrides overrides = {.only_for_clients = true};
    SCOPED(config_drop)
    struct config *config = config_load(invocation->config_path, &overrides, &error);
    if (!config && invocation->config_path)
        return cli_failure("%s", error.text);

    char own[PATH_MAX];
    const char *paths[] = {
        config ? config->control_socket : NULL,
        control_socket_default(own, false) ? own : NULL,
        SYSTEM_CONTROL_SOCKET,
    };
    bool is_named = invocation->config_path && paths[0];
    int status = connect_to_first(paths, is_named ? 1 : COUNT_OF(paths), question, fd);
    if (!config && status != EXIT_SUCCESS)
        cli_failure("a control_socket in the settings could not be tried: %s", error.text);
    return status;
}

/* A failure shows when the answer is read, and a refusal may be waiting there. */
static void send_order(int fd, const json_t *order)
{
    char line[2 * AUTHORITY_TEXT_SIZE];
    size_t length = json_dumpb(order, line, sizeof line - 1, JSON_COMPACT);
    length = MIN(length, sizeof line - 1);
    line[length++] = '\n';
    send(fd, line, length, MSG_NOSIGNAL);
}

static int receive_all(int fd, struct buffer *answer)
{
    for (;;) {
        ssize_t received = buffer_receive(answer, fd, READ_SIZE);
        if (received < 0 && errno == ENOMEM)
            return cli_failure("out of memory");
        if (received < 0 && errno == EAGAIN)
            return cli_failure("the daemon did not answer within %d s", PATIENCE_SECONDS);
        if (received == 0 || (received < 0 && errno != EINTR))
            return EXIT_SUCCESS;
    }
}

/* Leaves only the text. */
static int unwrap(struct buffer *answer)
{
    const char *newline = memchr(buffer_data(answer), '\n', buffer_size(answer));
    size_t head_length = newline ? (size_t)(newline + 1 - buffer_data(answer)) : 0;
    json_auto_t *head = json_loadb(buffer_data(answer), head_length, 0, NULL);
    int ok = false;
    json_int_t length = -1;
    json_unpack(head, "{sb sI}", "ok", &ok, "length", &length);

    buffer_drop(answer, head_length);
    if (length != (json_int_t)buffer_size(answer))
        return cli_failure("the daemon went away before it had answered");
    return ok ? EXIT_SUCCESS : cli_failure("%.*s", (int)length, buffer_data(answer));
}

int ask_daemon(const struct invocation *invocation, struct question question, struct buffer *text)
{
    json_auto_t *order = question.order;
    if (!order)
        return cli_failure("out of memory");
    int fd = -1;
    int status = find_daemon(invocation, question, &fd);
    if (fd < 0)
        return status;
    send_order(fd, order);
    status = receive_all(fd, text);
    close(fd);
    return status == EXIT_SUCCESS ? unwrap(text) : status;
}
