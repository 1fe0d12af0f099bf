#include "dispatch/hosts.h"

#include <assert.h>
#include <utlist.h>

/* A restart takes longer than this, so what is whole by then is not worth a write. */
#define BRIEF (100 * MILLISECOND)

void gate_move(struct gate *gate, struct heap *heap, int64_t key)
{
    if (gate->heap)
        heap_remove(gate->heap, &gate->node);
    gate->heap = heap;
    if (heap)
        heap_add(heap, &gate->node, key);
}

void gate_mark(struct gate_mark **list, struct gate_mark *mark, bool is_in)
{
    if (is_in && !mark->prev) {
        DL_APPEND(*list, mark);
    } else if (!is_in && mark->prev) {
        DL_DELETE(*list, mark);
        mark->prev = NULL;
    }
}

void hosts_note_change(struct hosts *hosts, struct gate *gate, struct credential *credential,
                       nanos now)
{
    if (credential)
        credential_table_note_change(credential);
    else
        gate->news = NEWS_FOR_FILE | NEWS_FOR_FLEET;
    if (!gate->unsaved.prev && (credential ? credential_whole_at(credential)
                                           : allowances_whole_at(&gate->allowances)) > now + BRIEF)
        gate_mark(&hosts->unsaved, &gate->unsaved, true);
}

void hosts_put_gate(struct hosts *hosts, struct gate *gate)
{
    if (!gate->hosts)
        gate_move(gate, &hosts->owing, gate_free_at(gate));
}

struct gate *hosts_find_gate(struct hosts *hosts, const char *name, bool is_group)
{
    struct gate *gate;
    HASH_FIND_STR(hosts->gates[is_group], name, gate);
    return gate;
}

struct gate *hosts_get_gate(struct hosts *hosts, const char *name, bool is_group)
{
    size_t length = strlen(name);
    struct gate *gate = hosts_find_gate(hosts, name, is_group);
    if (gate || HASH_COUNT(hosts->gates[is_group]) >= MOST_GATES)
        return gate;

    gate = calloc(1, sizeof *gate + length + 1);
    if (!gate)
        return NULL;
    gate->is_group = is_group;
    memcpy(gate->name, name, length + 1);
    HASH_ADD_KEYPTR(hh, hosts->gates[is_group], gate->name, length, gate);
    if (!gate->hh.tbl) {
        free(gate);
        return NULL;
    }
    return gate;
}

static void free_gate(struct hosts *hosts, struct gate *gate)
{
    gate_move(gate, NULL, 0);
    gate_mark(&hosts->changed, &gate->changed, false);
    gate_mark(&hosts->unsaved, &gate->unsaved, false);
    credential_table_forget_all_of(&hosts->credentials, gate);
    allowances_clear(&gate->allowances);
    free(gate->per_credential);
    HASH_DEL(hosts->gates[gate->is_group], gate);
    assert(hosts->owing.least != &gate->node);
    free(gate);
}

static size_t name_bytes(const struct host *host, const struct gate *gate)
{
    return strlen(host->name) + 1 + (gate->is_group ? strlen(gate->name) + 1 : 0);
}

/* The gate that the host's policy names. Without room for a new one, it keeps what it has. */
static struct gate *attach(struct hosts *hosts, struct host *host, nanos now)
{
    struct host_policy policy = hosts->policies.find(hosts->policies.source, host->name);
    struct gate *gate =
        hosts_get_gate(hosts, policy.group ? policy.group : host->name, policy.group != NULL);
    if (!gate)
        gate = host->gate;
    if (!gate)
        return NULL;
    if (!gate->hosts) {
        bool is_set = gate_configure(gate, &policy, hosts->fleet, now);
        for (struct credential *each = gate->credentials; each; each = each->next)
            is_set &= credential_table_configure(each, now);
        if (!is_set && !host->gate) {
            hosts_put_gate(hosts, gate);
            return NULL;
        }
        gate_move(gate, NULL, 0);
    }
    gate->hosts++;
    host->unlimited = policy.unlimited;
    host->retries = policy.retries;
    hosts->has_quotas |= policy.quotas.at[0].starts > 0;
    hosts->name_bytes += name_bytes(host, gate);
    return gate;
}

static void detach(struct hosts *hosts, const struct host *host)
{
    struct gate *gate = host->gate;
    hosts->name_bytes -= name_bytes(host, gate);
    gate->hosts--;
    hosts_put_gate(hosts, gate);
}

static void leave_idle(struct hosts *hosts, struct host *host)
{
    if (!host->prev)
        return;
    DL_DELETE(hosts->idle, host);
    host->prev = NULL;
    hosts->idle_count--;
}

static void free_host(struct hosts *hosts, struct host *host)
{
    leave_idle(hosts, host);
    if (host->gate)
        detach(hosts, host);
    if (host->hh.tbl)
        HASH_DEL(hosts->by_name, host);
    free(host);
}

static struct host *add_host(struct hosts *hosts, const char *name, nanos now)
{
    size_t length = strlen(name);
    struct host *host = calloc(1, sizeof *host + length + 1);
    if (!host)
        return NULL;
    memcpy(host->name, name, length + 1);
    host->gate = attach(hosts, host, now);
    if (host->gate)
        HASH_ADD_KEYPTR(hh, hosts->by_name, host->name, length, host);
    if (!host->hh.tbl) {
        free_host(hosts, host);
        return NULL;
    }
    return host;
}

static void forget_paid_gates(struct hosts *hosts, nanos now)
{
    while (hosts->owing.least && hosts->owing.least->key <= now)
        free_gate(hosts, CONTAINER_OF(hosts->owing.least, struct gate, node));
}

void hosts_forget_idle(struct hosts *hosts, nanos now)
{
    while (hosts->idle &&
           (hosts->idle_count > MOST_IDLE_HOSTS || now - hosts->idle->idle_since >= IDLE_HOST_LIFE))
        free_host(hosts, hosts->idle);
    forget_paid_gates(hosts, now);
    if (hosts->credentials.by_key)
        credential_table_forget_whole(&hosts->credentials, now);
}

void hosts_destroy(struct hosts *hosts)
{
    while (hosts->by_name)
        free_host(hosts, hosts->by_name);
    forget_paid_gates(hosts, NEVER);
}

struct host *hosts_find(struct hosts *hosts, const char *name)
{
    struct host *host;
    HASH_FIND_STR(hosts->by_name, name, host);
    return host;
}

struct host *hosts_get(struct hosts *hosts, const char *name, nanos now)
{
    hosts_forget_idle(hosts, now);
    struct host *host = hosts_find(hosts, name);
    if (!host)
        return add_host(hosts, name, now);
    leave_idle(hosts, host);
    return host;
}

bool hosts_are_full(const struct hosts *hosts)
{
    return HASH_COUNT(hosts->gates[false]) >= MOST_GATES;
}

void hosts_put(struct hosts *hosts, struct host *host, nanos now)
{
    if (host->running_calls || host->queued_calls || host->steered || host->prev)
        return;
    host->idle_since = now;
    DL_APPEND(hosts->idle, host);
    hosts->idle_count++;
}

void hosts_configure(struct hosts *hosts, struct policies policies,
                     void (*on_move)(struct hosts *hosts, struct host *host, struct gate *to),
                     nanos now)
{
    hosts->policies = policies;
    for (struct host *host = hosts->by_name; host; host = host->hh.next)
        detach(hosts, host);
    for (struct host *host = hosts->by_name; host; host = host->hh.next) {
        struct gate *gate = attach(hosts, host, now);
        if (gate != host->gate)
            on_move(hosts, host, gate);
        host->gate = gate;
        host->steered = gate->paused;
        if (host->steered)
            leave_idle(hosts, host);
        hosts_put(hosts, host, now);
    }
    /* A gate that all its hosts have left has handed its pause on to theirs. */
    for (size_t kind = 0; kind < COUNT_OF(hosts->gates); kind++)
        for (struct gate *gate = hosts->gates[kind]; gate; gate = gate->hh.next)
            gate->paused &= gate->hosts > 0;
}
