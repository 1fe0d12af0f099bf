#include "service/control.h"

#include "base/chore.h"
#include "base/descriptors.h"
#include "base/log.h"
#include "inspect/ca.h"
#include "report/view.h"
#include "service/control_orders.h"
#include "service/control_socket.h"
#include "service/publication.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#define PATIENCE (10 * SECOND) /* for an order to arrive, and for its answer to be taken */
#define ACCEPT_PAUSE (100 * MILLISECOND)

enum {
    MOST_ASKERS = 256,
    LONGEST_ORDER = 1024,
};

struct control {
    struct service *service;
    struct loop *loop;
    struct control_socket socket;
    ev_io listener;
    ev_timer accept_pause;
    struct asker *askers;
    unsigned asker_count;
    unsigned rendering;
};

/* The connection of one command. */
struct asker {
    struct control *control;
    enum {
        READING,
        RENDERING, /* the chore owns the asker */
        AWAITING_IDLE,
        WRITING,
    } state;
    ev_io io;
    ev_timer deadline;
    char order[LONGEST_ORDER];
    size_t order_length;
    struct buffer head, text;

    struct chore chore;
    view *view;
    bool with_calls, rendered;
    struct service_watch idle;
    struct asker *prev, *next;
};

static struct chore_queue renderings = CHORE_QUEUE_INITIALIZER;

static void hang_up(struct asker *asker)
{
    struct control *control = asker->control;
    service_unwatch(control->service, &asker->idle);
    ev_io_stop(control->loop->ev, &asker->io);
    ev_timer_stop(control->loop->ev, &asker->deadline);
    close(asker->io.fd);
    descriptors_count(-1);
    DL_DELETE(control->askers, asker);
    control->asker_count--;
    buffer_free(&asker->head);
    buffer_free(&asker->text);
    free(asker);
}

/* Adds `more` to the asker's text, and the head. Without memory there is no answer. */
static void put_answer(struct asker *asker, bool ok, const char *more)
{
    if (!buffer_append_text(&asker->text, more) ||
        !buffer_printf(&asker->head, "{\"ok\":%s,\"length\":%zu}\n", ok ? "true" : "false",
                       buffer_size(&asker->text)))
        buffer_free(&asker->text);
}

/* False if there is more to send once the socket has room. */
static bool send_answer(struct asker *asker)
{
    struct buffer *parts[] = {&asker->head, &asker->text};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        while (buffer_size(parts[i]) > 0) {
            ssize_t sent =
                send(asker->io.fd, buffer_data(parts[i]), buffer_size(parts[i]), MSG_NOSIGNAL);
            if (sent < 0)
                return errno != EAGAIN;
            buffer_drop(parts[i], (size_t)sent);
        }
    }
    return true;
}

static void answer(struct asker *asker, bool ok, const char *more)
{
    put_answer(asker, ok, more);
    asker->state = WRITING;
    service_unwatch(asker->control->service, &asker->idle);
    loop_watch(asker->control->loop, &asker->io, EV_WRITE);
    loop_set_timer(asker->control->loop, &asker->deadline, PATIENCE);
}

static void render(struct chore *chore)
{
    struct asker *asker = CONTAINER_OF(chore, struct asker, chore);
    asker->rendered = view_render(asker->view, asker->control->service->admission,
                                  asker->with_calls, &asker->text);
}

static void on_rendered(struct task *task)
{
    struct asker *asker = CONTAINER_OF(task, struct asker, chore.done);
    asker->control->rendering--;
    if (!asker->rendered)
        buffer_free(&asker->text);
    answer(asker, asker->rendered, asker->rendered ? "" : "the daemon is out of memory");
}

static void start_rendering(struct asker *asker, view *wanted, bool with_calls)
{
    struct control *control = asker->control;
    asker->state = RENDERING;
    loop_watch(control->loop, &asker->io, 0);
    asker->view = wanted;
    asker->with_calls = with_calls;
    asker->chore = (struct chore){.work = render, .done.run = on_rendered, .loop = control->loop};
    if (chore_submit(&renderings, &asker->chore))
        control->rendering++;
    else
        answer(asker, false, "the daemon cannot start a thread");
}

static bool is_idle(const struct control *control)
{
    struct totals totals = admission_totals(control->service->admission);
    return totals_are_idle(&totals);
}

/* The event may have been on its way since before the latest call came. */
static void on_idle(struct service_watch *watch, enum service_event event UNUSED)
{
    struct asker *asker = CONTAINER_OF(watch, struct asker, idle);
    if (is_idle(asker->control))
        answer(asker, true, "");
}

static void await_idle(struct asker *asker)
{
    asker->state = AWAITING_IDLE;
    asker->idle = (struct service_watch){SERVICE_IDLE, .notify = on_idle};
    service_watch(asker->control->service, &asker->idle);
}

static void show_ca(struct asker *asker)
{
    struct service *service = asker->control->service;
    struct config_error error;
    if (!service_obtain_ca(service, service->config, &error))
        answer(asker, false, error.text);
    else if (!ca_export(issuer_ca(service->issuer), false, &asker->text))
        answer(asker, false, "the daemon is out of memory");
    else
        answer(asker, true, "");
}

static void describe(struct asker *asker)
{
    struct service *service = asker->control->service;
    if (service_is_stopping(service))
        answer(asker, false, "the daemon is stopping");
    else if (!publication_describe(service, &asker->text))
        answer(asker, false, "the daemon is out of memory");
    else
        answer(asker, true, "");
}

static uid_t user_at(int fd)
{
    struct ucred peer = {.uid = (uid_t)-1};
    socklen_t size = sizeof peer;
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer.uid;
}

static void take_order(struct asker *asker)
{
    ev_timer_stop(asker->control->loop->ev, &asker->deadline);
    struct order order = {.user = user_at(asker->io.fd)};
    int as_json = false;
    int with_calls = false;
    struct config_error reply;

    json_auto_t *message = json_loadb(asker->order, asker->order_length, 0, NULL);
    if (json_unpack(message, "{ss s?s s?I s?b s?b !}", "order", &order.name, "host", &order.host,
                    "limit", &order.limit, "json", &as_json, "calls", &with_calls) != 0)
        answer(asker, false, ORDER_NOT_UNDERSTOOD);
    else if (strcmp(order.name, "status") == 0)
        start_rendering(asker, as_json ? view_json : view_table, with_calls);
    else if (strcmp(order.name, "wait-idle") == 0)
        await_idle(asker);
    else if (strcmp(order.name, "ca") == 0)
        show_ca(asker);
    else if (strcmp(order.name, "env") == 0)
        describe(asker);
    else
        answer(asker, order_carry_out(asker->control->service, &order, &reply), reply.text);
}

static void read_order(struct asker *asker)
{
    char *end = asker->order + asker->order_length;
    ssize_t received = recv(asker->io.fd, end, sizeof asker->order - asker->order_length, 0);
    if (received < 0 && errno == EAGAIN)
        return;
    if (received <= 0) {
        hang_up(asker);
        return;
    }
    asker->order_length += (size_t)received;
    if (memchr(end, '\n', (size_t)received) || asker->order_length == sizeof asker->order)
        take_order(asker);
}

static void on_asker_ready(struct ev_loop *ev UNUSED, ev_io *io, int events UNUSED)
{
    struct asker *asker = CONTAINER_OF(io, struct asker, io);
    if (asker->state == READING)
        read_order(asker);
    else if (asker->state == AWAITING_IDLE || send_answer(asker))
        hang_up(asker); /* it has tired of waiting, or has its answer */
}

static void on_deadline(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    hang_up(CONTAINER_OF(timer, struct asker, deadline));
}

static void greet(struct control *control, int fd)
{
    struct asker *asker = calloc(1, sizeof *asker);
    if (!asker) {
        close(fd);
        return;
    }
    asker->control = control;
    descriptors_count(1);
    DL_APPEND(control->askers, asker);
    ev_io_init(&asker->io, on_asker_ready, fd, EV_READ);
    ev_io_start(control->loop->ev, &asker->io);
    ev_init(&asker->deadline, on_deadline);
    loop_set_timer(control->loop, &asker->deadline, PATIENCE);
    if (++control->asker_count > MOST_ASKERS)
        answer(asker, false, "too many commands are waiting for the daemon");
}

static void on_knock(struct ev_loop *ev, ev_io *listener, int events UNUSED)
{
    struct control *control = CONTAINER_OF(listener, struct control, listener);
    int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        greet(control, fd);
    } else if (errno != EAGAIN) {
        /* Out of descriptors: the listener stays ready, and the loop would spin. */
        ev_io_stop(ev, listener);
        loop_set_timer(control->loop, &control->accept_pause, ACCEPT_PAUSE);
    }
}

static void on_pause_over(struct ev_loop *ev, ev_timer *timer, int events UNUSED)
{
    ev_io_start(ev, &CONTAINER_OF(timer, struct control, accept_pause)->listener);
}

static const char *claim_socket(struct control_socket *socket, const char *named)
{
    if (named)
        snprintf(socket->path, sizeof socket->path, "%s", named);
    else if (!control_socket_default(socket->path, true))
        return strerror(errno);
    return control_socket_claim(socket);
}

bool control_open(const struct config *config, struct control **opened)
{
    const char *named = config->control_socket;
    struct control *control = *opened = calloc(1, sizeof *control);
    if (!control) {
        log_line(LOG_ERR, "out of memory");
        return false;
    }
    const char *obstacle = claim_socket(&control->socket, named);
    if (obstacle) {
        log_line(named ? LOG_ERR : LOG_WARNING, "cannot use the control socket %s: %s%s",
                 control->socket.path, obstacle,
                 named ? "" : "; serving without one (set control_socket to have another)");
        free(control);
        *opened = NULL;
        return !named;
    }
    log_line(LOG_INFO, "control socket at %s", control->socket.path);
    return true;
}

void control_start(struct control *control, struct service *service)
{
    if (!control)
        return;
    control->service = service;
    control->loop = &service->loop;
    ev_init(&control->accept_pause, on_pause_over);
    ev_io_init(&control->listener, on_knock, control->socket.fd, EV_READ);
    ev_io_start(control->loop->ev, &control->listener);
}

static void stop_serving(struct control *control)
{
    ev_io_stop(control->loop->ev, &control->listener);
    ev_timer_stop(control->loop->ev, &control->accept_pause);
    while (control->rendering > 0)
        ev_run(control->loop->ev, EVRUN_ONCE);

    struct asker *asker = NULL;
    struct asker *next = NULL;
    DL_FOREACH_SAFE (control->askers, asker, next) {
        if (asker->state == AWAITING_IDLE && is_idle(control))
            put_answer(asker, true, "");
        send_answer(asker);
        hang_up(asker);
    }
}

void control_close(struct control *control)
{
    if (!control)
        return;
    if (control->service)
        stop_serving(control);
    control_socket_release(&control->socket);
    free(control);
}
