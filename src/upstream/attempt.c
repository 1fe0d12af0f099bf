#include "upstream/attempt.h"

#include "upstream/destination.h"
#include "upstream/field_list.h"
#include "upstream/trust.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

bool attempt_may_use(struct attempt *attempt, const struct endpoint *peer)
{
    return destination_is_allowed(attempt->upstream->config, &attempt->route,
                                  attempt->has_parent ? NULL : peer, &attempt->fault);
}

static curl_socket_t open_socket(void *context, curlsocktype purpose UNUSED,
                                 struct curl_sockaddr *address)
{
    struct attempt *attempt = context;
    struct endpoint peer;
    if (!endpoint_from_socket(&address->addr, &peer) || !attempt_may_use(attempt, &peer))
        return CURL_SOCKET_BAD;

    int fd = sockets_open(attempt->upstream, address, &peer, &attempt->opened);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE))
        attempt->fault = fault_no_descriptors;
    else if (fd < 0 && (errno == ENOMEM || errno == ENOBUFS))
        attempt->fault = fault_no_memory;
    return fd;
}

bool attempt_init(struct attempt *attempt, struct upstream *upstream, bool is_pooled,
                  void (*on_end)(struct attempt *, const struct fault *))
{
    CURL *easy = curl_easy_init();
    if (!easy)
        return false;
    attempt->upstream = upstream;
    attempt->easy = easy;
    attempt->is_pooled = is_pooled;
    attempt->generation = upstream->generation;
    attempt->on_end = on_end;

    curl_easy_setopt(easy, CURLOPT_PRIVATE, attempt);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, attempt->detail);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    /* Else removing the handle would wait for a name look-up to end. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
    /* A paused HTTP/2 stream would be buffered by the tens of megabytes. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS,
                     (long)MAX(1, upstream->config->timeouts.connect / MILLISECOND));
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, attempt);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETFUNCTION, sockets_close);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETDATA, upstream);
    trust_set_up(upstream, easy);

    /* With this and CURLOPT_PROXY set, the environment, which may name this daemon, is not read. */
    if (curl_easy_setopt(easy, CURLOPT_NOPROXY, "") == CURLE_OK)
        return true;
    curl_easy_cleanup(easy);
    return false;
}

void attempt_destroy(struct attempt *attempt)
{
    attempt_stop(attempt);
    curl_easy_cleanup(attempt->easy);
    curl_url_cleanup(attempt->url);
    curl_slist_free_all(attempt->parent_fields);
    curl_slist_free_all(attempt->connect_to);
}

/* The CONNECT to a parent carries Via, so that a parent that leads back here is found out. */
static bool set_parent_fields(struct attempt *attempt, const char *via)
{
    curl_slist_free_all(attempt->parent_fields);
    attempt->parent_fields = NULL;
    bool connects = attempt->route.secure || !attempt->is_pooled;
    bool listed = !via || !attempt->has_http_parent || !connects ||
                  field_list_copy(&(struct fields){&FIELD("Via", via), 1}, &attempt->parent_fields);
    curl_easy_setopt(attempt->easy, CURLOPT_PROXYHEADER, attempt->parent_fields);
    return listed;
}

/* TLS is for the name in the URL, so with another name the target has to be given apart. */
static bool set_connect_to(struct attempt *attempt)
{
    curl_slist_free_all(attempt->connect_to);
    attempt->connect_to = NULL;
    bool is_needed = attempt->route.server_name[0];
    if (is_needed) {
        char text[sizeof "::" + AUTHORITY_TEXT_SIZE];
        authority_format(&attempt->route.target, stpcpy(text, "::"));
        attempt->connect_to = curl_slist_append(NULL, text);
    }
    curl_easy_setopt(attempt->easy, CURLOPT_CONNECT_TO, attempt->connect_to);
    return attempt->connect_to || !is_needed;
}

/* Given only text, libcurl would parse and print it for each request. Given only the parsed URL,
 * 7.88 would send a repeat to the handle's former target. */
static bool set_url(struct attempt *attempt)
{
    const struct route *route = &attempt->route;
    char text[sizeof "https://" + AUTHORITY_TEXT_SIZE];
    char *host = stpcpy(text, route->secure ? "https://" : "http://");
    if (route->server_name[0])
        snprintf(host, AUTHORITY_TEXT_SIZE, "%s:%u", route->server_name, route->target.port);
    else
        authority_format(&route->target, host);
    curl_url_cleanup(attempt->url);
    attempt->url = curl_url();
    return attempt->url && curl_url_set(attempt->url, CURLUPART_URL, text, 0) == CURLUE_OK &&
           curl_easy_setopt(attempt->easy, CURLOPT_CURLU, attempt->url) == CURLE_OK &&
           curl_easy_setopt(attempt->easy, CURLOPT_URL, text) == CURLE_OK;
}

static bool set_way(struct attempt *attempt)
{
    const struct route *route = &attempt->route;
    /* Node tunnels plain HTTP too. */
    bool is_https = route->secure || (route->is_tunnel && route->target.port != 80);
    const char *parent = config_parent_for(attempt->upstream->config, &route->target, is_https);
    attempt->has_parent = parent != NULL;
    attempt->has_http_parent = parent && strncmp(parent, "http:", strlen("http:")) == 0;
    curl_easy_setopt(
        attempt->easy, CURLOPT_SHARE,
        name_caches_get(&attempt->upstream->name_caches, parent ?: route->target.name));
    return set_url(attempt) && set_connect_to(attempt) &&
           curl_easy_setopt(attempt->easy, CURLOPT_PROXY, parent ? parent : "") == CURLE_OK;
}

bool attempt_aim(struct attempt *attempt, const struct route *route, const char *via)
{
    const struct route *former = &attempt->route;
    bool is_same_way = attempt->url && route->secure == former->secure &&
                       route->is_tunnel == former->is_tunnel &&
                       authority_equal(&route->target, &former->target) &&
                       strcmp(route->server_name, former->server_name) == 0;
    attempt->route = *route;
    return (is_same_way || set_way(attempt)) && set_parent_fields(attempt, via);
}

bool attempt_start(struct attempt *attempt)
{
    attempt->fault.outcome = OUTCOME_OK;
    attempt->detail[0] = '\0';
    return curl_multi_add_handle(attempt->upstream->multi, attempt->easy) == CURLM_OK;
}

void attempt_stop(struct attempt *attempt)
{
    curl_multi_remove_handle(attempt->upstream->multi, attempt->easy);
    sockets_forget_opened(&attempt->opened);
}

void fault_set_idle(struct fault *fault, nanos limit)
{
    fault_set(fault, OUTCOME_IDLE_TIMEOUT, "no data moved for %g s (see timeouts.idle)",
              to_seconds(limit));
}

void attempt_parent_refused(struct attempt *attempt, long status)
{
    if (status == 508)
        fault_set(&attempt->fault, OUTCOME_LOOP, "upstream.proxy leads back to this proxy");
    else
        fault_set(&attempt->fault, OUTCOME_UNREACHABLE, "the parent proxy answered %ld%s", status,
                  status == 407 ? "; check the credentials in upstream.proxy" : "");
}

static enum outcome outcome_of(CURLcode result, long error)
{
    switch (result) {
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
        return OUTCOME_DNS_FAILED;
    case CURLE_COULDNT_CONNECT:
        if (error == ETIMEDOUT)
            return OUTCOME_CONNECT_TIMEOUT;
        return error == ECONNREFUSED ? OUTCOME_CONNECT_FAILED : OUTCOME_UNREACHABLE;
    case CURLE_OPERATION_TIMEDOUT:
        return OUTCOME_CONNECT_TIMEOUT;
    case CURLE_PROXY:
        return OUTCOME_UNREACHABLE;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return OUTCOME_BAD_CERTIFICATE;
    case CURLE_SSL_CONNECT_ERROR:
        return OUTCOME_TLS_FAILED;
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_FAIL_REWIND:
        return OUTCOME_CONNECTION_LOST;
    case CURLE_PARTIAL_FILE:
        return OUTCOME_RESPONSE_INCOMPLETE;
#if CURL_AT_LEAST_VERSION(8, 6, 0)
    case CURLE_TOO_LARGE:
        return OUTCOME_RESPONSE_TOO_LARGE;
#endif
    case CURLE_OUT_OF_MEMORY:
        return OUTCOME_NO_MEMORY;
    default:
        return OUTCOME_BAD_RESPONSE;
    }
}

static void explain(struct attempt *attempt, CURLcode result)
{
    long parent_status = 0;
    curl_easy_getinfo(attempt->easy, CURLINFO_HTTP_CONNECTCODE, &parent_status);
    if (parent_status >= 300) {
        attempt_parent_refused(attempt, parent_status);
        return;
    }

    long error = 0;
    if (result == CURLE_COULDNT_CONNECT)
        curl_easy_getinfo(attempt->easy, CURLINFO_OS_ERRNO, &error);
    enum outcome outcome = outcome_of(result, error);
    const char *advice = "";
    if (outcome == OUTCOME_CONNECT_TIMEOUT)
        advice = " (see timeouts.connect)";
    else if (outcome == OUTCOME_BAD_CERTIFICATE)
        advice = " (upstream.ca_file adds to the trusted certificates)";
    else if (attempt->has_parent && (result == CURLE_COULDNT_RESOLVE_PROXY ||
                                     result == CURLE_COULDNT_CONNECT || result == CURLE_PROXY))
        advice = " (the parent proxy, from upstream.proxy or, under `run`, the environment)";

    /* libcurl's details of a bad response may quote it. */
    bool detailed = attempt->detail[0] && outcome != OUTCOME_BAD_RESPONSE;
    fault_set(&attempt->fault, outcome, "%s%s%s%s%s",
              outcome == OUTCOME_BAD_RESPONSE ? "the origin's response is not valid HTTP/1.1: "
                                              : "",
              detailed ? attempt->detail : curl_easy_strerror(result), error ? ": " : "",
              error ? strerror((int)error) : "", advice);
}

/* NULL for a handle of libcurl's own. */
static struct attempt *attempt_of(CURL *easy)
{
    char *context = NULL;
    curl_easy_getinfo(easy, CURLINFO_PRIVATE, &context);
    return (struct attempt *)(void *)context;
}

void attempt_unwatched(CURL *easy)
{
    struct attempt *attempt = attempt_of(easy);
    if (attempt && attempt->on_unwatched)
        attempt->on_unwatched(attempt);
}

void attempt_end(CURL *easy, CURLcode result)
{
    struct attempt *attempt = attempt_of(easy);
    if (result == CURLE_OK) {
        attempt->on_end(attempt, NULL);
        return;
    }
    /* One of a name's addresses may have been refused, and another have failed later on. */
    bool was_stopped = result == CURLE_COULDNT_CONNECT || result == CURLE_ABORTED_BY_CALLBACK ||
                       result == CURLE_WRITE_ERROR;
    if (!was_stopped || attempt->fault.outcome == OUTCOME_OK)
        explain(attempt, result);
    /* A copy, since the attempt may be freed or reused before the fault has been told. */
    const struct fault fault = attempt->fault;
    attempt->on_end(attempt, &fault);
}
