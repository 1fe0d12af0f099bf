#include "fleet/ledger.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

/* The number is the format's version. Daemons whose formats differ do not see each other. */
#define PREFIX "headgate:1:"
#define ROSTER_KEY PREFIX "roster"
#define MICROSECOND (MILLISECOND / 1000)

static const unsigned char script[] = {
#include "src/fleet/ledger.lua.inc"
    0};

enum answer_field {
    ANSWER_EPOCH,
    ANSWER_PERMITS,
    ANSWER_FIRST_IN,
    ANSWER_PAUSE,
    ANSWER_LIMIT,
    ANSWER_INTERVAL,
    ANSWER_RUNNING,
    ANSWER_QUEUED,
    ANSWER_WANTED,
    ANSWER_AGAIN_IN,
    ANSWER_VERSION,
    ANSWER_RECORDS,
    ANSWER_FIELDS
};

static long long to_micros(nanos duration)
{
    return (duration + MICROSECOND - 1) / MICROSECOND;
}

static nanos from_micros(long long micros)
{
    const long long most = NEVER / 4 / MICROSECOND;
    return MAX(-most, MIN(micros, most)) * MICROSECOND;
}

static unsigned to_count(const redisReply *number)
{
    return (unsigned)MAX(0, MIN(number->integer, INT_MAX));
}

void ledger_open(struct ledger *ledger, nanos lease)
{
    /* Containers can have both the host name and the process id in common. */
    uint32_t salt = 0;
    if (getrandom(&salt, sizeof salt, GRND_NONBLOCK) < 0)
        salt = (uint32_t)clock_now();
    char machine[HOST_NAME_MAX + 1] = "";
    gethostname(machine, sizeof machine);
    snprintf(ledger->name, sizeof ledger->name, "%s/%d/%08" PRIx32, machine, getpid(), salt);
    snprintf(ledger->channel, sizeof ledger->channel, PREFIX "wake:%s", ledger->name);

    ledger->lease = lease;
    ledger->link.script = (const char *)script;
    ledger->link.channel = ledger->channel;
    ledger->link.timeout = lease / 2;
    link_open(&ledger->link);
}

void ledger_key(const struct gate_name *gate, char key[LEDGER_KEY_SIZE])
{
    stpcpy(stpcpy(key, gate->is_group ? PREFIX "group:" : PREFIX "host:"), gate->text);
}

/* The script reads no record: it is given each as its credential, its end and its text. */
static char *pack_records(json_t *records)
{
    json_t *packed = json_array();
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        char *text = json_dumps(record, JSON_COMPACT);
        const char *credential = json_string_value(json_object_get(record, "credential"));
        json_int_t whole_at = to_micros(json_integer_value(json_object_get(record, "whole_at")));
        json_array_append_new(packed, json_pack("[sIs]", credential ?: "", whole_at, text));
        free(text);
    }
    char *text = json_dumps(packed, JSON_COMPACT);
    json_decref(packed);
    return text;
}

void ledger_claim(struct ledger *ledger, struct link_request *request, const char *key,
                  const struct claim *claim, json_t *records)
{
    char *text = json_array_size(records) ? pack_records(records) : NULL;
    link_send(&ledger->link, request,
              "EVALSHA %s 4 " ROSTER_KEY " %s %s#records %s#versions claim %s %s %lld %lld "
              "%u %u %u %u %lld %u %u %d %lld",
              ledger->link.digest, key, key, key, ledger->name, text ?: "",
              to_micros(ledger->lease), (long long)ledger->epoch, claim->held, claim->wanted,
              claim->queued, claim->limit, to_micros(claim->interval), claim->burst, claim->permits,
              claim->takes_turns, (long long)claim->version);
    free(text);
}

static bool is_array(const redisReply *reply, size_t least_length)
{
    return reply->type == REDIS_REPLY_ARRAY && reply->elements >= least_length;
}

/* The delays count from now and the lease from the asking, so that each errs on the safe side. */
bool ledger_read_answer(const struct ledger *ledger, const redisReply *reply, nanos asked_at,
                        struct claim_answer *answer)
{
    if (!is_array(reply, ANSWER_FIELDS))
        return false;
    redisReply *const *field = reply->element;
    nanos now = clock_now();
    nanos pause = from_micros(field[ANSWER_PAUSE]->integer);
    answer->grant = (struct grant){
        .permits = to_count(field[ANSWER_PERMITS]),
        .first_at = now + from_micros(field[ANSWER_FIRST_IN]->integer),
        .resume_at = pause ? now + pause : 0,
        .version = field[ANSWER_VERSION]->integer,
        .expires_at = asked_at + ledger->lease,
        .limit = to_count(field[ANSWER_LIMIT]),
        .interval = from_micros(field[ANSWER_INTERVAL]->integer),
        .running = to_count(field[ANSWER_RUNNING]),
        .queued = to_count(field[ANSWER_QUEUED]),
    };
    answer->records = field[ANSWER_RECORDS];
    answer->epoch = field[ANSWER_EPOCH]->integer;
    answer->wanted = to_count(field[ANSWER_WANTED]);
    answer->ask_again_in = from_micros(field[ANSWER_AGAIN_IN]->integer);
    return true;
}

json_t *ledger_read_record(const struct ledger *ledger, const redisReply *entry,
                           struct provenance *from)
{
    if (!is_array(entry, 2) || !entry->element[0]->str || !entry->element[1]->str)
        return NULL;
    *from = (struct provenance){
        .shift = ledger->shift,
        .member = hash_more(0, entry->element[0]->str, entry->element[0]->len) ?: 1,
        .lease = ledger->lease,
    };
    return json_loadb(entry->element[1]->str, entry->element[1]->len, 0, NULL);
}

void ledger_renew(struct ledger *ledger, struct link_request *request, bool stays,
                  const struct fleet_status *own)
{
    link_send(&ledger->link, request,
              "EVALSHA %s 1 " ROSTER_KEY " renew %s %s %lld %lld %d %u %u %u", ledger->link.digest,
              ledger->name, "", to_micros(ledger->lease), (long long)ledger->epoch, stays,
              own->members, own->running, own->queued);
}

bool ledger_read_roster(const redisReply *reply, struct roster *roster)
{
    if (!is_array(reply, 2))
        return false;
    for (size_t i = 2; i < reply->elements; i++)
        if (!is_array(reply->element[i], 3) || !reply->element[i]->element[0]->str)
            return false;

    roster->epoch = reply->element[0]->integer;
    roster->status = (struct fleet_status){.members = (unsigned)MAX(1, reply->elements - 2)};
    roster->time = from_micros(reply->element[1]->integer);
    roster->listed = 0;
    for (size_t i = 2; i < reply->elements; i++) {
        redisReply *const *field = reply->element[i]->element;
        struct fleet_member member = {.running = to_count(field[1]), .queued = to_count(field[2])};
        snprintf(member.name, sizeof member.name, "%s", field[0]->str);
        roster->status.running += member.running;
        roster->status.queued += member.queued;
        if (roster->listed < MOST_LISTED_MEMBERS)
            roster->members[roster->listed++] = member;
    }
    return true;
}

/* A time that passes from member to member comes back unchanged only while shifts stand. So one
 * gives way only to an answer that rules it out, which an answer that is merely late does not. */
void ledger_follow_clock(struct ledger *ledger, nanos time, nanos asked_at)
{
    nanos least = time - clock_now();
    nanos most = time - asked_at;
    if (ledger->shift < least - CLOCK_TOLERANCE || ledger->shift > most + CLOCK_TOLERANCE)
        ledger->shift = least;
}
