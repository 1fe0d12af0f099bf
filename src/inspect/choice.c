#include "inspect/choice.h"

#include "base/log.h"
#include "base/memo.h"

#include <stdio.h>
#include <string.h>

static const nanos FINDING_LIFETIME = 600 * SECOND;
static const nanos DOUBT_LIFETIME = 10 * SECOND;

enum {
    MOST_REMEMBERED = 16384,
    KEY_SIZE = AUTHORITY_TEXT_SIZE + 16,
};

/* Programs. */

static const struct program programs[] = {
    {"curl", "curl/", true}, {"cargo", "cargo", true}, {"Go", "Go-http-client/", false},
    {"uv", "uv/", false},    {"Deno", "Deno/", false},
};

const struct program *program_find(const struct field *user_agent)
{
    for (size_t i = 0; user_agent && i < COUNT_OF(programs); i++) {
        size_t length = strlen(programs[i].agent);
        if (user_agent->value_length >= length &&
            memcmp(user_agent->value, programs[i].agent, length) == 0)
            return &programs[i];
    }
    return NULL;
}

/* Their reactions to a certificate. */

enum reaction {
    REACTION_NONE,
    REACTION_ACCEPTED,
    REACTION_REJECTED,
};

static struct memo reactions = MEMO_INITIALIZER(enum reaction, MOST_REMEMBERED);

static enum reaction last_reaction(const struct program *program, const char *host,
                                   char key[KEY_SIZE])
{
    enum reaction reaction = REACTION_NONE;
    snprintf(key, KEY_SIZE, "%s %s", program ? program->name : "", host);
    memo_read(&reactions, key, &reaction);
    return reaction;
}

bool choice_was_rejected(const struct program *program, const char *host)
{
    char key[KEY_SIZE];
    return last_reaction(program, host, key) == REACTION_REJECTED;
}

/*
 * Some clients check the certificate after the handshake, and then just close. So does one that has
 * opened more connections than it needs, which is the likelier once the certificate has been used.
 */
static void advise(const char *host, bool is_complete, bool is_harmless)
{
    static struct log_throttle throttles[2];
    log_throttled(
        &throttles[is_harmless], is_harmless ? LOG_INFO : LOG_WARNING,
        "%s: a client %s the inspection certificate; have it trust what `headgate ca` "
        "prints (under `run`, the file $HEADGATE_CA), or set inspect = false for the host",
        host,
        is_complete ? "left without a request, and may have rejected"
                    : "broke off the handshake, and may have rejected");
}

void choice_note_handshake(const char *host, const struct handshake_end *end)
{
    const struct program *program = end->program;
    char key[KEY_SIZE];
    enum reaction last = last_reaction(program, host, key);
    if (end->progress == TLS_DONE && last == REACTION_NONE)
        memo_write(&reactions, key, &(enum reaction){REACTION_ACCEPTED});
    bool may_object = end->progress == TLS_FAILED ||
                      (end->progress == TLS_CLOSED &&
                       (!program || (program->objects_mutely && end->is_complete)));
    if (may_object && !end->is_automatic) {
        advise(host, end->is_complete, end->progress == TLS_CLOSED && last == REACTION_ACCEPTED);
    } else if (may_object && last != REACTION_REJECTED) {
        memo_write(&reactions, key, &(enum reaction){REACTION_REJECTED});
        log_line(LOG_WARNING,
                 "%s: %s rejected the inspection certificate, so its tunnels to this host stay "
                 "opaque from now on; `inspect = false` or `run --no-inspect` spares it the first "
                 "failure",
                 host, program->name);
    }
}

/* Origins. */

struct memory {
    enum finding finding;
    nanos expiry;
    char server_name[NAME_SIZE];
};

static struct memo findings = MEMO_INITIALIZER(struct memory, MOST_REMEMBERED);

enum finding finding_read(const struct authority *origin, const char *server_name)
{
    char key[AUTHORITY_TEXT_SIZE];
    struct memory memory;
    bool holds = memo_read(&findings, authority_format(origin, key), &memory) &&
                 clock_now() < memory.expiry &&
                 (!server_name || strcmp(server_name, memory.server_name) == 0);
    return holds ? memory.finding : FINDING_NONE;
}

void finding_write(const struct authority *origin, const char *server_name, enum finding finding)
{
    char key[AUTHORITY_TEXT_SIZE];
    nanos lifetime = finding == FINDING_UNSURE ? DOUBT_LIFETIME : FINDING_LIFETIME;
    struct memory memory = {finding, clock_now() + lifetime, ""};
    snprintf(memory.server_name, sizeof memory.server_name, "%s", server_name);
    memo_write(&findings, authority_format(origin, key), &memory);
}

void findings_forget(void)
{
    memo_clear(&findings);
}
