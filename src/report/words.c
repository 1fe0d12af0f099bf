#include "report/words.h"

#include "report/multiplexed.h"

#include <inttypes.h>

/* For the errors that can end a call once it has a host; the others' names must do. */
static const char *const error_words[OUTCOME_COUNT] = {
    [OUTCOME_DENIED] = "the access rules forbid it",
    [OUTCOME_DNS_FAILED] = "the name could not be resolved",
    [OUTCOME_CONNECT_FAILED] = "the connection was refused",
    [OUTCOME_UNREACHABLE] = "it could not be reached",
    [OUTCOME_TLS_FAILED] = "the TLS handshake failed",
    [OUTCOME_BAD_CERTIFICATE] = "its certificate was not accepted",
    [OUTCOME_CONNECTION_LOST] = "the connection was lost",
    [OUTCOME_RESPONSE_INCOMPLETE] = "the response was cut short",
    [OUTCOME_RESPONSE_TOO_LARGE] = "the response's head was too large",
    [OUTCOME_BAD_RESPONSE] = "the response was not valid HTTP",
    [OUTCOME_QUEUE_FULL] = "the queue was full",
    [OUTCOME_QUEUE_TIMEOUT] = "a call waited longer than queue_timeout",
    [OUTCOME_NO_DESCRIPTORS] = "the proxy was short of file descriptors",
    [OUTCOME_NO_MEMORY] = "the proxy was out of memory",
    [OUTCOME_CONNECT_TIMEOUT] = "connecting took too long",
    [OUTCOME_IDLE_TIMEOUT] = "no data moved for too long",
    [OUTCOME_LOOP] = "it leads back to this proxy",
};

struct cell words_unless_none(uint64_t count, const char *what)
{
    return count ? cell_printf(", %" PRIu64 " %s", count, what) : (struct cell){""};
}

struct cell words_setbacks(const struct call_counts *counts)
{
    return cell_printf("%s%s", words_unless_none(counts->refusals, "refused").text,
                       words_unless_none(counts->gave_up, "gave up waiting").text);
}

struct cell words_hold(const struct host_snapshot *host)
{
    struct cell words = cell_text(holds[host->hold].words);
    if (host->hold == HOLD_RATE && host->interval)
        words = cell_printf("%s %s", words.text, cell_rate(host->interval).text);
    if (host->hold_left >= SECOND)
        words = cell_printf("%s, %s left", words.text, cell_duration(host->hold_left).text);
    return words;
}

struct cell words_quota(const struct quota_snapshot *quota)
{
    struct cell words = cell_printf("%s%s", quota->unit, quota->announced ? "" : " (configured)");
    if (quota->bucket[0])
        words = cell_printf("%s, bucket %s", words.text, cell_text(quota->bucket).text);
    if (quota->credential)
        words = cell_printf("%s, credential %u", words.text, quota->credential);
    return words;
}

static struct cell describe_last_error(const struct host_snapshot *host)
{
    const char *words = error_words[host->history.last_error];
    return cell_printf("last error, %s ago: %s%s%s",
                       cell_duration(clock_now() - host->history.last_error_at).text,
                       outcomes[host->history.last_error].name, words ? ", " : "", words ?: "");
}

void words_troubles(const struct host_snapshot *host, struct troubles *troubles)
{
    struct cell *next = troubles->sentences;
    if (host->history.last_error != OUTCOME_OK)
        *next++ = describe_last_error(host);
    if (host->history.refusals)
        *next++ = cell_printf("the origin refused %s",
                              cell_count(host->history.refusals, "request").text);
    if (host->history.gave_up)
        *next++ =
            cell_printf("%s gave up waiting", cell_count(host->history.gave_up, "client").text);
    if (multiplexed_now(host->name))
        *next++ = cell_printf(MULTIPLEXED_ADVICE);
    troubles->count = (size_t)(next - troubles->sentences);
}
