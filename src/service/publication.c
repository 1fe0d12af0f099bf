#include "service/publication.h"

#include "base/file.h"
#include "base/log.h"
#include "inspect/bundle.h"
#include "inspect/ca.h"
#include "service/client_folder.h"

#include <errno.h>
#include <jansson.h>
#include <libgen.h>
#include <stdalign.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

bool publication_export_ca(const struct service *service, struct buffer *pem)
{
    return issuer_ca(service->issuer) && config_inspection(service->config) != INSPECT_NEVER &&
           ca_export(issuer_ca(service->issuer), false, pem) && buffer_append(pem, "", 1);
}

bool publication_describe(const struct service *service, struct buffer *text)
{
    const struct config *config = service->config;
    struct endpoint endpoint = *listeners_first(&service->listeners);
    endpoint.address = address_reached(&endpoint.address);

    SCOPED(buffer_free) struct buffer pem = {0};
    struct client_folder folder;
    char address[ADDRESS_TEXT_SIZE];
    char mark[MARK_SIZE];
    bool inspects = publication_export_ca(service, &pem);
    bool has_folder = inspects && client_folder_find_lasting(&folder, &(bool){false});
    json_auto_t *description =
        json_pack("{si ss si sI sb sb ss* ss* so*}", "version", DESCRIPTION_VERSION, "address",
                  address_format(&endpoint.address, address), "port", endpoint.port, "user",
                  (json_int_t)geteuid(), "needs_password", config->access.password_file != NULL,
                  "inspects_by_rule", config_inspection(config) == INSPECT_ALWAYS, "ca",
                  inspects ? buffer_data(&pem) : NULL, "mark",
                  inspects ? ca_mark(issuer_ca(service->issuer), mark) : NULL, "folder",
                  has_folder ? json_string(folder.path) : NULL);
    char *dumped = json_dumps(description, JSON_COMPACT);
    bool is_described = dumped && buffer_append_text(text, dumped);
    free(dumped);
    return is_described;
}

static void write_description(const struct service *service)
{
    char directory[PATH_MAX];
    char path[PATH_MAX + sizeof DESCRIPTION_FILE];
    SCOPED(buffer_free) struct buffer text = {0};
    if (!state_directory(directory))
        return;
    make_directories(directory);
    snprintf(path, sizeof path, "%s/" DESCRIPTION_FILE, directory);
    if (!publication_describe(service, &text) ||
        !file_replace(path, buffer_data(&text), buffer_size(&text), 0644))
        log_line(LOG_WARNING, "cannot write %s: %s", path, strerror(errno));
}

static void write_bundle(const struct client_folder *folder, const struct buffer *recipe)
{
    char path[PATH_MAX];
    const char *problem =
        client_folder_put_bundle(folder, buffer_data(recipe), buffer_size(recipe), path);
    if (problem)
        log_line(LOG_WARNING, "cannot write the clients' roots: %s: %s", path, problem);
}

/* Outside its state directory, a daemon only renews what `headgate env` has put there. */
static void write_bundles(const struct service *service)
{
    struct client_folder folder;
    SCOPED(buffer_free) struct buffer recipe = {0};
    const char *roots = default_roots();
    bool is_in_state_directory = false;
    if (publication_export_ca(service, &recipe) &&
        client_folder_find_lasting(&folder, &is_in_state_directory))
        client_folder_renew(&folder, buffer_data(&recipe));
    if (is_in_state_directory) {
        write_bundle(&folder, &recipe);
        if (roots && buffer_append(&recipe, roots, strlen(roots) + 1))
            write_bundle(&folder, &recipe);
    }
}

static void publish(struct service_watch *watch, enum service_event event UNUSED)
{
    const struct publication *publication = CONTAINER_OF(watch, struct publication, reloaded);
    write_bundles(publication->service);
    if (publication->has_description_file)
        write_description(publication->service);
}

static void on_roots_changed(struct ev_loop *ev UNUSED, ev_io *watcher, int events UNUSED)
{
    struct publication *publication = CONTAINER_OF(watcher, struct publication, roots_changed);
    alignas(struct inotify_event) char changes[16 * KIB];
    ssize_t size = read(watcher->fd, changes, sizeof changes);
    bool concerns_roots = false;
    for (const char *next = changes; next < changes + size;) {
        const struct inotify_event *change = (const void *)next;
        concerns_roots |= !change->len || !strcmp(change->name, basename(publication->roots_file));
        next += sizeof *change + change->len;
    }
    if (concerns_roots)
        write_bundles(publication->service);
}

/* The file is replaced as often as it is rewritten, so its directory is watched. libev's ev_stat
 * would wake an idle daemon every few seconds on file systems that it does not know. */
static void watch_roots(struct publication *publication)
{
    char directory[PATH_MAX];
    if (!default_roots() || !realpath(default_roots(), publication->roots_file))
        return;
    stpcpy(directory, publication->roots_file);
    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd >= 0 && inotify_add_watch(fd, dirname(directory), IN_CLOSE_WRITE | IN_MOVED_TO) >= 0) {
        ev_io_init(&publication->roots_changed, on_roots_changed, fd, EV_READ);
        ev_io_start(publication->service->loop.ev, &publication->roots_changed);
        return;
    }
    log_line(LOG_INFO, "changes to %s reach clients at a reload: it cannot be watched: %s",
             publication->roots_file, strerror(errno));
    if (fd >= 0)
        close(fd);
}

void publication_start(struct publication *publication, struct service *service,
                       bool has_description_file)
{
    *publication = (struct publication){
        .service = service,
        .has_description_file = has_description_file,
        .reloaded = {SERVICE_RELOADED, .notify = publish},
    };
    watch_roots(publication);
    publish(&publication->reloaded, SERVICE_RELOADED);
    service_watch(service, &publication->reloaded);
}

void publication_stop(struct publication *publication)
{
    if (!ev_is_active(&publication->roots_changed))
        return;
    ev_io_stop(publication->service->loop.ev, &publication->roots_changed);
    close(publication->roots_changed.fd);
}
