#include "fleet/fleet.h"

#include "base/log.h"
#include "dispatch/claims.h"
#include "dispatch/steering.h"
#include "fleet/ledger.h"

#include <uthash.h>

#define LONGEST_FAREWELL (250 * MILLISECOND)

enum {
    RENEWALS_PER_LEASE = 3
};

/* What Redis knows of one gate. It exists from the gate's first claim until an empty one has been
 * answered, and has at most one claim under way, so a grant is never crossed by a later claim. */
struct account {
    struct fleet *fleet;
    struct gate_name gate;
    struct claim stated; /* with what was granted to it */
    bool must_state;     /* even if nothing has changed */
    bool has_lost;       /* records that it sent */
    bool is_asking;
    nanos asked_at;
    struct link_request request;
    ev_timer ask_again;
    UT_hash_handle hh;
    char key[LEDGER_KEY_SIZE];
};

struct fleet {
    struct ledger ledger;
    struct loop *loop;
    struct admission *admission;
    struct account *accounts;
    struct task on_change;

    /* The dispatcher reads one while the other is filled. */
    struct roster rosters[2], *roster;
    struct link_request renewal;
    bool is_renewing, must_renew;
    nanos renewed_at; /* when the last renewal was sent */
    ev_timer renewal_due;

    ev_timer patience; /* ends a lease after Redis was lost */
    bool has_warned;

    bool is_leaving;
    struct task *on_left;
    struct link_request farewell;
    ev_timer farewell_deadline;
};

static bool is_up(const struct fleet *fleet)
{
    return fleet->ledger.link.state == LINK_UP;
}

static void set_state(struct fleet *fleet, enum fleet_state state)
{
    struct roster *roster = fleet->roster;
    roster->status.state = state;
    roster->status.trouble = fleet->ledger.link.trouble ?: "is unreachable";
    struct dispatcher *dispatcher = admission_lock(fleet->admission);
    dispatcher_set_fleet(dispatcher, roster->status);
    dispatcher->members = roster->members;
    dispatcher->member_count = roster->listed;
    admission_unlock(fleet->admission);
}

static bool is_empty(const struct claim *claim)
{
    return !claim->held && !claim->queued && !claim->has_news;
}

static bool is_news(const struct claim *claim, const struct claim *stated)
{
    if (is_empty(claim) || is_empty(stated))
        return is_empty(claim) != is_empty(stated);
    return claim->held != stated->held || claim->wanted != stated->wanted ||
           claim->limit != stated->limit || claim->interval != stated->interval ||
           claim->burst != stated->burst || claim->permits != stated->permits || claim->has_news ||
           claim->is_stale;
}

static void close_account(struct account *account)
{
    ev_timer_stop(account->fleet->loop->ev, &account->ask_again);
    HASH_DEL(account->fleet->accounts, account);
    free(account);
}

/* Tells Redis what it lacks, or closes the account if that is nothing and the gate is idle. */
static void update(struct account *account)
{
    struct fleet *fleet = account->fleet;
    if (account->is_asking)
        return;
    struct dispatcher *dispatcher = admission_lock(fleet->admission);
    struct claim claim = dispatcher_claim(dispatcher, &account->gate);
    claim.has_news &= fleet->ledger.epoch != 0; /* until then, Redis's time is not known */
    bool will_ask = is_up(fleet) && (account->must_state || is_news(&claim, &account->stated));
    json_t *records = NULL;
    if (will_ask && fleet->ledger.epoch) {
        records =
            dispatcher_publish(dispatcher, &account->gate, account->has_lost, fleet->ledger.shift);
        account->has_lost = claim.has_news = false;
    }
    admission_unlock(fleet->admission);

    if (will_ask) {
        account->stated = claim;
        account->must_state = false;
        account->is_asking = true;
        account->asked_at = clock_now();
        ledger_claim(&fleet->ledger, &account->request, account->key, &claim, records);
        json_decref(records);
    } else if (is_empty(&claim) && is_empty(&account->stated) && !account->must_state) {
        close_account(account);
    }
}

static void restate(struct account *account)
{
    account->must_state = true;
    update(account);
}

/* The claims go first: the script takes a renewal as word that it knows them all. */
static void renew(struct fleet *fleet)
{
    fleet->must_renew = true;
    if (fleet->is_renewing || !is_up(fleet) || fleet->is_leaving)
        return;
    struct fleet_status own = {.members = fleet->roster->status.members};
    struct account *account;
    struct account *next;
    HASH_ITER (hh, fleet->accounts, account, next)
        restate(account);
    HASH_ITER (hh, fleet->accounts, account, next) {
        own.running += account->stated.held;
        own.queued += account->stated.queued;
    }
    if (!is_up(fleet))
        return;
    fleet->must_renew = false;
    fleet->is_renewing = true;
    fleet->renewed_at = clock_now();
    ledger_renew(&fleet->ledger, &fleet->renewal, true, &own);
    loop_set_timer(fleet->loop, &fleet->renewal_due, fleet->ledger.lease / RENEWALS_PER_LEASE);
}

/* Not before the last claims are through, or this daemon's slots would stay taken for a lease. */
static void say_farewell_if_due(struct fleet *fleet)
{
    if (fleet->is_leaving && is_up(fleet) && !fleet->ledger.link.awaited)
        ledger_renew(&fleet->ledger, &fleet->farewell, false, &fleet->roster->status);
}

static bool on_claim_answered(struct link_request *request, const redisReply *reply)
{
    struct account *account = CONTAINER_OF(request, struct account, request);
    struct fleet *fleet = account->fleet;
    struct claim_answer answer;
    if (!ledger_read_answer(&fleet->ledger, reply, account->asked_at, &answer))
        return false;
    account->is_asking = false;
    account->stated.held += answer.grant.permits;
    account->stated.permits += answer.grant.permits;
    account->stated.wanted = answer.wanted;
    ev_timer_stop(fleet->loop->ev, &account->ask_again);
    if (answer.ask_again_in >= 0)
        loop_set_timer(fleet->loop, &account->ask_again, answer.ask_again_in);

    /* Without Redis's time they cannot be read, but nothing has been granted either. */
    answer.grant.version = fleet->ledger.epoch ? answer.grant.version : 0;
    for (size_t i = 0; fleet->ledger.epoch && i < answer.records->elements; i++) {
        struct provenance from;
        json_t *record = ledger_read_record(&fleet->ledger, answer.records->element[i], &from);
        if (!record)
            continue;
        dispatcher_merge(admission_lock(fleet->admission), &account->gate, record, from);
        admission_unlock(fleet->admission);
        json_decref(record);
    }
    dispatcher_grant(admission_lock(fleet->admission), &account->gate, &answer.grant);
    admission_unlock(fleet->admission);
    update(account);
    if (answer.epoch != fleet->ledger.epoch && !fleet->is_renewing)
        renew(fleet);
    say_farewell_if_due(fleet);
    return true;
}

static void on_ask_again(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    restate(CONTAINER_OF(timer, struct account, ask_again));
}

static struct account *find_account(struct fleet *fleet, const char *key)
{
    struct account *account;
    HASH_FIND_STR(fleet->accounts, key, account);
    return account;
}

static struct account *open_account(struct fleet *fleet, const struct gate_name *gate)
{
    char key[LEDGER_KEY_SIZE];
    ledger_key(gate, key);
    struct account *account = find_account(fleet, key);
    if (account || !(account = malloc(sizeof *account)))
        return account;
    *account = (struct account){.fleet = fleet, .gate = *gate, .request = {on_claim_answered}};
    ledger_key(gate, account->key);
    ev_init(&account->ask_again, on_ask_again);
    HASH_ADD_STR(fleet->accounts, key, account);
    if (account->hh.tbl)
        return account;
    free(account);
    return NULL;
}

static void on_change(struct task *task)
{
    struct fleet *fleet = CONTAINER_OF(task, struct fleet, on_change);
    for (struct gate_name gate;;) {
        bool is_taken = dispatcher_take_changed(admission_lock(fleet->admission), &gate);
        admission_unlock(fleet->admission);
        if (!is_taken)
            return;
        struct account *account = open_account(fleet, &gate);
        if (account)
            update(account);
        else if (is_up(fleet)) /* joining again brings every gate back here */
            link_fail(&fleet->ledger.link, "this daemon is out of memory");
    }
}

static void finish_leaving(struct fleet *fleet)
{
    ev_timer_stop(fleet->loop->ev, &fleet->farewell_deadline);
    if (fleet->on_left)
        loop_defer(fleet->loop, fleet->on_left);
    fleet->on_left = NULL;
}

static bool on_farewell_heard(struct link_request *request, const redisReply *reply UNUSED)
{
    finish_leaving(CONTAINER_OF(request, struct fleet, farewell));
    return true;
}

static bool on_renewed(struct link_request *request, const redisReply *reply)
{
    struct fleet *fleet = CONTAINER_OF(request, struct fleet, renewal);
    struct roster *roster = &fleet->rosters[fleet->roster == fleet->rosters];
    if (!ledger_read_roster(reply, roster))
        return false;
    fleet->is_renewing = false;
    if (fleet->roster->status.state != FLEET_CONNECTED)
        log_line(LOG_INFO, "fleet: joined as %s; members: %u", fleet->ledger.name,
                 roster->status.members);
    fleet->has_warned = false;
    ev_timer_stop(fleet->loop->ev, &fleet->patience);
    fleet->roster = roster;
    set_state(fleet, FLEET_CONNECTED);

    /* Claims that named another epoch were granted nothing. */
    bool is_new_epoch = fleet->ledger.epoch != roster->epoch;
    for (struct account *account = fleet->accounts; account; account = account->hh.next)
        account->has_lost |= is_new_epoch;
    fleet->ledger.epoch = roster->epoch;
    ledger_follow_clock(&fleet->ledger, roster->time, fleet->renewed_at);
    if (is_new_epoch || fleet->must_renew)
        renew(fleet);
    say_farewell_if_due(fleet);
    return true;
}

static void on_renewal_due(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    renew(CONTAINER_OF(timer, struct fleet, renewal_due));
}

static void on_link_up(struct link *link)
{
    renew(CONTAINER_OF(link, struct fleet, ledger.link));
}

static void on_wake(struct link *link, const char *key)
{
    struct fleet *fleet = CONTAINER_OF(link, struct fleet, ledger.link);
    struct account *account = find_account(fleet, key);
    if (account)
        restate(account);
    else if (!*key)
        renew(fleet);
}

static void on_link_down(struct link *link, const char *cause, nanos silence)
{
    struct fleet *fleet = CONTAINER_OF(link, struct fleet, ledger.link);
    for (struct account *account = fleet->accounts; account; account = account->hh.next) {
        account->must_state |= account->is_asking;
        account->has_lost |= account->is_asking;
        account->is_asking = false;
    }
    fleet->is_renewing = false;
    finish_leaving(fleet);

    if (!fleet->has_warned)
        log_line(LOG_WARNING, "fleet: cannot use Redis: %s; calls to shared hosts wait", cause);
    fleet->has_warned = true;

    /* Calls that others began before the loss are done in a lease, if they are that short. */
    if (fleet->roster->status.state == FLEET_CONNECTED) {
        set_state(fleet, FLEET_CONNECTING);
        loop_set_timer(fleet->loop, &fleet->patience, fleet->ledger.lease - silence);
    } else {
        set_state(fleet, fleet->roster->status.state);
    }
}

static void on_patience_lost(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct fleet *fleet = CONTAINER_OF(timer, struct fleet, patience);
    set_state(fleet, FLEET_DEGRADED);
    log_line(LOG_WARNING, "fleet: Redis %s; going on with a share of 1/%u of each shared limit",
             fleet->roster->status.trouble, fleet->roster->status.members);
}

static void on_farewell_deadline(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    finish_leaving(CONTAINER_OF(timer, struct fleet, farewell_deadline));
}

struct fleet *fleet_join(struct loop *loop, struct admission *admission,
                         const struct config *config)
{
    static const struct link_handlers handlers = {on_link_up, on_link_down, on_wake};
    struct fleet *fleet = calloc(1, sizeof *fleet);
    /* The URL was checked when it was read, so here it can fail only for lack of memory. */
    if (!fleet || redis_url_parse(config->fleet.url, &fleet->ledger.link.url)) {
        free(fleet);
        return NULL;
    }
    fleet->loop = fleet->ledger.link.loop = loop;
    fleet->ledger.link.handlers = &handlers;
    fleet->admission = admission;
    fleet->on_change.run = on_change;
    fleet->renewal.answered = on_renewed;
    fleet->farewell.answered = on_farewell_heard;
    fleet->roster = fleet->rosters;
    fleet->roster->status.members = 1;
    ev_init(&fleet->renewal_due, on_renewal_due);
    ev_init(&fleet->patience, on_patience_lost);
    ev_init(&fleet->farewell_deadline, on_farewell_deadline);

    set_state(fleet, FLEET_CONNECTING);
    admission_watch(admission, WATCH_CLAIMS, &fleet->on_change);
    loop_set_timer(loop, &fleet->patience, config->fleet.lease);
    ledger_open(&fleet->ledger, config->fleet.lease);
    return fleet;
}

void fleet_leave(struct fleet *fleet, struct task *on_left)
{
    fleet->is_leaving = true;
    fleet->on_left = on_left;
    if (!is_up(fleet)) {
        finish_leaving(fleet);
        return;
    }
    loop_set_timer(fleet->loop, &fleet->farewell_deadline, LONGEST_FAREWELL);
    on_change(&fleet->on_change);
    say_farewell_if_due(fleet);
}

void fleet_free(struct fleet *fleet)
{
    admission_watch(fleet->admission, WATCH_CLAIMS, NULL);
    fleet->roster->listed = 0;
    set_state(fleet, fleet->roster->status.state);
    link_close(&fleet->ledger.link);
    struct account *account;
    struct account *next;
    HASH_ITER (hh, fleet->accounts, account, next)
        close_account(account);
    ev_timer_stop(fleet->loop->ev, &fleet->renewal_due);
    ev_timer_stop(fleet->loop->ev, &fleet->patience);
    ev_timer_stop(fleet->loop->ev, &fleet->farewell_deadline);
    free(fleet);
}
