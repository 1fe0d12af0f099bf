/* Every way in which a call can end. */
#pragma once

#include "base/common.h"

/* The constant, its name in logs and metrics, the status sent, and the RFC 9209 error type. */
#define OUTCOMES(X)                                                                                \
    X(OK, "ok", 0, NULL)                                                                           \
    X(CLIENT_LEFT, "client_left", 0, NULL)                                                         \
    X(BAD_REQUEST, "bad_request", 400, "http_request_error")                                       \
    X(PAGE_UNAUTHORIZED, "page_unauthorized", 401, "http_request_denied")                          \
    X(DENIED, "denied", 403, "http_request_denied")                                                \
    X(UNAUTHORIZED, "unauthorized", 407, "http_request_denied")                                    \
    X(TARGET_TOO_LONG, "target_too_long", 414, "http_request_error")                               \
    X(HEAD_TOO_LARGE, "head_too_large", 431, "http_request_error")                                 \
    X(UNSUPPORTED, "unsupported", 501, "http_request_error")                                       \
    X(DNS_FAILED, "dns_failed", 502, "dns_error")                                                  \
    X(CONNECT_FAILED, "connect_failed", 502, "connection_refused")                                 \
    X(UNREACHABLE, "unreachable", 502, "destination_unavailable")                                  \
    X(TLS_FAILED, "tls_failed", 502, "tls_protocol_error")                                         \
    X(BAD_CERTIFICATE, "bad_certificate", 502, "tls_certificate_error")                            \
    X(CONNECTION_LOST, "connection_lost", 502, "connection_terminated")                            \
    X(RESPONSE_INCOMPLETE, "response_incomplete", 502, "http_response_incomplete")                 \
    X(RESPONSE_TOO_LARGE, "response_too_large", 502, "http_response_header_section_size")          \
    X(BAD_RESPONSE, "bad_response", 502, "http_protocol_error")                                    \
    X(QUEUE_FULL, "queue_full", 503, "connection_limit_reached")                                   \
    X(QUEUE_TIMEOUT, "queue_timeout", 503, "connection_limit_reached")                             \
    X(NO_DESCRIPTORS, "no_descriptors", 503, "connection_limit_reached")                           \
    X(NO_MEMORY, "no_memory", 503, "proxy_internal_error")                                         \
    X(CANCELLED, "cancelled", 503, "proxy_internal_response")                                      \
    X(STOPPING, "stopping", 503, "proxy_internal_response")                                        \
    X(CONNECT_TIMEOUT, "connect_timeout", 504, "connection_timeout")                               \
    X(IDLE_TIMEOUT, "idle_timeout", 504, "connection_read_timeout")                                \
    X(LOOP, "loop", 508, "proxy_loop_detected")

enum outcome {
#define X(constant, name, status, error_type) OUTCOME_##constant,
    OUTCOMES(X)
#undef X
    OUTCOME_COUNT
};

struct outcome_info {
    const char *name;
    unsigned status; /* 0 if it is not one of the proxy's errors */
    const char *error_type;
};

extern const struct outcome_info outcomes[OUTCOME_COUNT];

/* An outcome with its cause in words, which quote no path, query or field value. */
struct fault {
    enum outcome outcome;
    char cause[508];
};

/* Returns false, so that a check can end in `return fault_set(...)`. */
bool fault_set(struct fault *fault, enum outcome outcome, const char *format, ...) PRINTF_LIKE(3);

extern const struct fault fault_no_memory;
extern const struct fault fault_no_descriptors;
