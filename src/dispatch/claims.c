#include "dispatch/claims.h"

#include "dispatch/promotion.h"

bool dispatcher_take_changed(struct dispatcher *dispatcher, struct gate_name *name)
{
    struct gate *gate = dispatcher->hosts.changed;
    if (!gate)
        return false;
    hosts_mark_changed(&dispatcher->hosts, gate, false);
    *name = (struct gate_name){.is_group = gate->is_group};
    memcpy(name->text, gate->name, strnlen(gate->name, sizeof name->text - 1));
    return true;
}

static struct gate *find_shared(struct dispatcher *dispatcher, const struct gate_name *name)
{
    struct gate *gate = hosts_find_gate(&dispatcher->hosts, name->text, name->is_group);
    return gate && gate->hosts && gate->share.fleet ? gate : NULL;
}

struct claim dispatcher_claim(struct dispatcher *dispatcher, const struct gate_name *name)
{
    struct gate *gate = find_shared(dispatcher, name);
    if (!gate)
        return (struct claim){0};
    struct claim claim = share_claim(gate, &dispatcher->totals, dispatcher->now);
    dispatcher_place(dispatcher, gate);
    hosts_mark_changed(&dispatcher->hosts, gate, false);
    dispatcher_advance(dispatcher);
    return claim;
}

void dispatcher_grant(struct dispatcher *dispatcher, const struct gate_name *name,
                      const struct grant *grant)
{
    struct gate *gate = find_shared(dispatcher, name);
    if (!gate)
        return;
    share_grant(gate, grant, dispatcher->now);
    dispatcher_reconsider(dispatcher, gate);
}
