#include "cli/description.h"

#include "base/file.h"
#include "cli/ask.h"
#include "service/control_socket.h"
#include "service/publication.h"

#include <unistd.h>

void description_free(struct description *daemon)
{
    json_decref(daemon->owner);
}

static bool unpack(json_t *json, struct description *daemon)
{
    int version = 0;
    int port = 0;
    const char *address = NULL;
    description_free(daemon);
    *daemon = (struct description){.owner = json};
    bool is_sound =
        json_unpack(json, "{si ss si sI sb sb s?s s?s s?s}", "version", &version, "address",
                    &address, "port", &port, "user", &daemon->user, "needs_password",
                    &daemon->needs_password, "inspects_by_rule", &daemon->inspects_by_rule, "ca",
                    &daemon->ca, "mark", &daemon->mark, "folder", &daemon->folder) == 0 &&
        version == DESCRIPTION_VERSION && !daemon->ca == !daemon->mark &&
        address_parse(address, &daemon->endpoint.address);
    daemon->endpoint.port = (uint16_t)port;
    return is_sound;
}

static bool is_listening(const struct endpoint *endpoint)
{
    struct sockaddr_storage address;
    socklen_t size = endpoint_to_socket(endpoint, &address);
    int fd = socket(address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = 1}, sizeof(struct timeval));
    bool is_connected = connect(fd, (struct sockaddr *)&address, size) == 0;
    close(fd);
    return is_connected;
}

/* The file outlasts its daemon, so it counts only while the port is open. */
static bool read_from(const char *directory, struct description *daemon)
{
    char path[PATH_MAX + sizeof DESCRIPTION_FILE];
    snprintf(path, sizeof path, "%s/" DESCRIPTION_FILE, directory);
    return unpack(json_load_file(path, 0, NULL), daemon) && is_listening(&daemon->endpoint);
}

/* No daemon has answered: it rests behind its socket, or does not let this user ask. */
static bool read_published(struct description *daemon)
{
    char own[PATH_MAX];
    bool service_runs = access(SYSTEM_CONTROL_SOCKET, F_OK) == 0;
    return (!service_runs && state_directory(own) && read_from(own, daemon)) ||
           read_from(SYSTEM_STATE_DIRECTORY, daemon);
}

static int ask(const struct invocation *invocation, bool is_optional, struct buffer *answer)
{
    const struct question question = {json_pack("{ss}", "order", "env"),
                                      .is_optional = is_optional};
    return ask_daemon(invocation, question, answer);
}

int description_fetch(const struct invocation *invocation, struct description *daemon)
{
    SCOPED(buffer_free) struct buffer answer = {0};
    int status = ask(invocation, true, &answer);
    if (status == EXIT_SUCCESS && buffer_size(&answer) == 0) {
        if (!invocation->config_path && read_published(daemon))
            return EXIT_SUCCESS;
        status = ask(invocation, false, &answer); /* which says why not */
    }
    if (status == EXIT_SUCCESS &&
        !unpack(json_loadb(buffer_data(&answer), buffer_size(&answer), 0, NULL), daemon))
        status = cli_failure("the daemon is of another version; restart it");
    return status;
}
