#include "upstream/attempt.h"

#include "upstream/destination.h"
#include "upstream/libcurl_eof.h"
#include "upstream/libcurl_fields.h"
#include "upstream/lookup.h"
#include "upstream/trust.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <string.h>

bool attempt_may_use(struct attempt *attempt, const struct endpoint *peer)
{
    return destination_is_allowed(attempt->upstream->config, &attempt->route,
                                  attempt->parent ? NULL : peer, &attempt->fault);
}

static curl_socket_t open_socket(void *context, curlsocktype purpose UNUSED,
                                 struct curl_sockaddr *address)
{
    struct attempt *attempt = context;
    struct endpoint peer;
    if (!endpoint_from_socket(&address->addr, &peer) || !attempt_may_use(attempt, &peer))
        return CURL_SOCKET_BAD;

    int fd = sockets_open(&attempt->sockets, address, &peer);
    if (fd < 0 && errno != EAFNOSUPPORT)
        fault_set_unconnected(&attempt->fault, &attempt->next_hop, errno);
    return fd;
}

static int before_resolving(void *resolver UNUSED, void *reserved UNUSED, void *context)
{
    struct attempt *attempt = context;
    struct addresses implied;
    if (!attempt->next_hop.name[0] || addresses_implied(&attempt->next_hop, &implied))
        return 0;
    if (attempt->name_state == NAME_NOT_NEEDED)
        attempt->name_state = NAME_NEEDED;
    return 1;
}

static void on_tls_step(const SSL *tls, int step, int result UNUSED)
{
    SSL *session = (SSL *)tls;
    if (step == SSL_CB_HANDSHAKE_START) {
        trust_lend(SSL_CTX_get_app_data(SSL_get_SSL_CTX(session)), session);
        libcurl_accept_bare_eof(session);
    } else if (step == SSL_CB_HANDSHAKE_DONE) {
        trust_take_back(session);
    }
}

static CURLcode set_up_tls(CURL *easy UNUSED, void *tls, void *context)
{
    static const unsigned char protocols[] = "\2h2\10http/1.1";
    struct attempt *attempt = context;
    bool is_with_parent = attempt->handshakes++ == 0 && attempt->parent == PARENT_HTTPS;
    if (attempt->route.offers_http2 && !is_with_parent &&
        SSL_CTX_set_alpn_protos(tls, protocols, sizeof protocols - 1) != 0)
        return CURLE_OUT_OF_MEMORY;
    /* A stream retries a write from its own backlog, not from the same buffer. */
    SSL_CTX_set_mode(tls, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_ENABLE_PARTIAL_WRITE);
    SSL_CTX_set_app_data(tls, attempt->upstream);
    SSL_CTX_set_info_callback(tls, on_tls_step);
    return trust_roots(attempt->upstream) ? CURLE_OK : CURLE_SSL_CACERT_BADFILE;
}

bool attempt_init(struct attempt *attempt, struct upstream *upstream, enum attempt_purpose purpose,
                  void (*on_end)(struct attempt *, const struct fault *))
{
    CURL *easy = curl_easy_init();
    if (!easy)
        return false;
    attempt->upstream = upstream;
    attempt->easy = easy;
    attempt->purpose = purpose;
    attempt->sockets.all = &upstream->sockets;
    attempt->generation = upstream->config->generation;
    attempt->on_end = on_end;

    curl_easy_setopt(easy, CURLOPT_PRIVATE, attempt);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, attempt->detail);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    /* A paused HTTP/2 stream would be buffered by the tens of megabytes. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, attempt);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETFUNCTION, sockets_close);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETDATA, &upstream->sockets);
    curl_easy_setopt(easy, CURLOPT_RESOLVER_START_FUNCTION, before_resolving);
    curl_easy_setopt(easy, CURLOPT_RESOLVER_START_DATA, attempt);
    curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, set_up_tls);
    curl_easy_setopt(easy, CURLOPT_SSL_CTX_DATA, attempt);
    trust_set_up(easy);

    /* With this and CURLOPT_PROXY set, the environment, which may name this daemon, is not read. */
    if (curl_easy_setopt(easy, CURLOPT_NOPROXY, "") == CURLE_OK)
        return true;
    curl_easy_cleanup(easy);
    attempt->easy = NULL;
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
    bool listed = !via || attempt->parent < PARENT_HTTP || attempt_asks_parent(attempt) ||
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

/* The URL is as the settings keep it: scheme://[login@]host:port */
static void read_parent(struct attempt *attempt, const char *url)
{
    if (strncmp(url, "http", strlen("http")) != 0)
        attempt->parent = PARENT_SOCKS;
    else
        attempt->parent = url[strlen("http")] == 's' ? PARENT_HTTPS : PARENT_HTTP;
    const char *host = (strrchr(url, '@') ?: strrchr(url, '/')) + 1;
    if (authority_parse(host, strlen(host), &attempt->next_hop) ||
        strncasecmp(host, attempt->next_hop.name, strcspn(host, ":")) != 0)
        attempt->next_hop.name[0] = '\0';
}

static bool set_way(struct attempt *attempt)
{
    struct upstream *upstream = attempt->upstream;
    const char *parent = destination_parent(upstream->config, &attempt->route);
    attempt->parent = PARENT_NONE;
    attempt->next_hop = attempt->route.target;
    if (parent)
        read_parent(attempt, parent);
    attempt->sockets.uses_tls = attempt->route.secure || attempt->parent == PARENT_HTTPS;
    curl_easy_setopt(attempt->easy, CURLOPT_SHARE,
                     name_caches_get(&upstream->name_caches, attempt->next_hop.name));
    return set_url(attempt) && set_connect_to(attempt) &&
           curl_easy_setopt(attempt->easy, CURLOPT_PROXY, parent ? parent : "") == CURLE_OK;
}

bool attempt_aim(struct attempt *attempt, const struct route *route, const char *via)
{
    bool is_same_way = attempt->url && routes_are_alike(route, &attempt->route);
    attempt->route = *route;
    return (is_same_way || set_way(attempt)) && set_parent_fields(attempt, via);
}

static nanos time_left(const struct attempt *attempt)
{
    return MAX(MILLISECOND, attempt->deadline - loop_now(attempt->upstream->loop));
}

static bool add_handle(struct attempt *attempt)
{
    attempt->fault.outcome = OUTCOME_OK;
    attempt->detail[0] = '\0';
    attempt->handshakes = 0;
    curl_easy_setopt(attempt->easy, CURLOPT_CONNECTTIMEOUT_MS,
                     (long)(time_left(attempt) / MILLISECOND));
    return curl_multi_add_handle(attempt->upstream->multi, attempt->easy) == CURLM_OK;
}

bool attempt_start(struct attempt *attempt)
{
    const struct upstream *upstream = attempt->upstream;
    attempt->deadline = loop_now(upstream->loop) + upstream->config->timeouts.connect;
    attempt->name_state = NAME_NOT_NEEDED;
    return add_handle(attempt);
}

void attempt_stop(struct attempt *attempt)
{
    curl_multi_remove_handle(attempt->upstream->multi, attempt->easy);
    sockets_let_go(&attempt->sockets);
    if (attempt->lookup)
        lookup_cancel(attempt->lookup);
    attempt->lookup = NULL;
    if (attempt->found_name) {
        curl_easy_setopt(attempt->easy, CURLOPT_RESOLVE, NULL);
        curl_slist_free_all(attempt->found_name);
        attempt->found_name = NULL;
    }
}

/* Takes a copy, since the attempt may be freed or reused before the fault has been told. */
static void fail(struct attempt *attempt, struct fault fault)
{
    bool is_about_parent = fault.outcome == OUTCOME_DNS_FAILED ||
                           fault.outcome == OUTCOME_CONNECT_FAILED ||
                           fault.outcome == OUTCOME_UNREACHABLE;
    size_t length = strlen(fault.cause);
    if (attempt->parent && is_about_parent && !strstr(fault.cause, "parent proxy"))
        snprintf(fault.cause + length, sizeof fault.cause - length,
                 " (the parent proxy, from upstream.proxy or, under `run`, the environment)");
    attempt->on_end(attempt, &fault);
}

static void on_looked_up(void *owner, const struct addresses *found, const struct fault *fault)
{
    struct attempt *attempt = owner;
    attempt->lookup = NULL;
    if (fault) {
        fail(attempt, *fault);
        return;
    }
    attempt->name_state = NAME_SUPPLIED;
    attempt->found_name = name_cache_entry(&attempt->next_hop, found);
    curl_easy_setopt(attempt->easy, CURLOPT_RESOLVE, attempt->found_name);
    if (!attempt->found_name || !add_handle(attempt))
        fail(attempt, fault_no_memory);
}

static void look_up(struct attempt *attempt)
{
    attempt_stop(attempt);
    attempt->lookup = lookup_start(attempt->upstream->loop, attempt->next_hop.name,
                                   time_left(attempt), on_looked_up, attempt);
    if (!attempt->lookup)
        fail(attempt, fault_no_memory);
}

void attempt_parent_refused(struct attempt *attempt, long status)
{
    if (status == 508)
        fault_set(&attempt->fault, OUTCOME_LOOP, "upstream.proxy leads back to this proxy");
    else
        fault_set(&attempt->fault, OUTCOME_UNREACHABLE, "the parent proxy answered %ld%s", status,
                  status == 407 ? "; check the credentials in upstream.proxy" : "");
}

static enum outcome outcome_of(CURLcode result)
{
    enum {
        TOO_LARGE = 100
    }; /* CURLE_TOO_LARGE, which headers before 8.6 lack */
    switch ((int)result) {
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
        return OUTCOME_DNS_FAILED;
    case CURLE_OPERATION_TIMEDOUT:
        return OUTCOME_CONNECT_TIMEOUT;
    case CURLE_COULDNT_CONNECT:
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
    case TOO_LARGE:
        return OUTCOME_RESPONSE_TOO_LARGE;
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
    if (error) {
        fault_set_unconnected(&attempt->fault, &attempt->next_hop, (int)error);
        return;
    }

    enum outcome outcome = outcome_of(result);
    const char *advice = "";
    if (outcome == OUTCOME_CONNECT_TIMEOUT)
        advice = " (see timeouts.connect)";
    else if (outcome == OUTCOME_BAD_CERTIFICATE)
        advice = " (upstream.ca_file adds to the trusted certificates)";

    bool is_parents_tls = attempt->parent == PARENT_HTTPS && attempt->handshakes == 1 &&
                          (outcome == OUTCOME_BAD_CERTIFICATE || outcome == OUTCOME_TLS_FAILED);
    /* libcurl's details of a bad response may quote it. */
    bool detailed = attempt->detail[0] && outcome != OUTCOME_BAD_RESPONSE;
    fault_set(&attempt->fault, outcome, "%s%s%s%s",
              outcome == OUTCOME_BAD_RESPONSE ? "the origin's response is not valid HTTP/1.1: "
                                              : "",
              is_parents_tls ? "with the parent proxy in upstream.proxy: " : "",
              detailed ? attempt->detail : curl_easy_strerror(result), advice);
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
    /* From 8.16 on it also caches that it was stopped, and then fails without asking. */
    if (attempt->name_state == NAME_NEEDED ||
        (attempt->name_state == NAME_NOT_NEEDED && outcome_of(result) == OUTCOME_DNS_FAILED &&
         attempt->next_hop.name[0])) {
        look_up(attempt);
        return;
    }
    /* One of a name's addresses may have been refused, and another have failed later on. */
    bool was_stopped = result == CURLE_COULDNT_CONNECT || result == CURLE_ABORTED_BY_CALLBACK ||
                       result == CURLE_WRITE_ERROR;
    if (!was_stopped || attempt->fault.outcome == OUTCOME_OK)
        explain(attempt, result);
    fail(attempt, attempt->fault);
}
