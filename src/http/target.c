#include "http/target.h"

#include "http/fields.h"

#include <string.h>

static uint16_t default_port(const struct target *target)
{
    return target->secure ? 443 : 80;
}

static bool parse_authority(const char *text, size_t length, struct target *target,
                            struct fault *fault)
{
    if (memchr(text, '@', length))
        return fault_set(fault, OUTCOME_BAD_REQUEST,
                         "the target has a user name in it; send credentials in a field");
    const char *error = authority_parse(text, length, &target->authority);
    if (!error && text[0] != '[' && memchr(text, ':', length) != memrchr(text, ':', length))
        error = "an IPv6 address needs brackets";
    if (error)
        return fault_set(fault, OUTCOME_BAD_REQUEST, "in the request's target, %s", error);
    target->written = text;
    target->written_length = length;
    target->path = text + length;
    return true;
}

static bool parse_absolute(const char *text, struct target *target, struct fault *fault)
{
    size_t scheme = strcspn(text, ":");
    if (!is_token(text, scheme) || strncmp(text + scheme, "://", 3) != 0)
        return fault_set(fault, OUTCOME_BAD_REQUEST, "the target is neither a URL nor a path");
    target->secure = text_is(text, scheme, "https") || text_is(text, scheme, "wss");
    if (!target->secure && !text_is(text, scheme, "http") && !text_is(text, scheme, "ws"))
        return fault_set(fault, OUTCOME_UNSUPPORTED,
                         "only http, https, ws and wss URLs are forwarded");

    const char *authority = text + scheme + 3;
    if (!parse_authority(authority, strcspn(authority, "/?#"), target, fault))
        return false;
    if (target->authority.port == 0)
        target->authority.port = default_port(target);
    target->form = TARGET_ABSOLUTE;
    return true;
}

bool target_parse(const char *method, const char *text, struct target *target, struct fault *fault)
{
    target->form = TARGET_LOCAL;
    target->secure = false;
    target->path = "";
    for (const char *c = text; *c; c++)
        if ((unsigned char)*c <= ' ' || *c == 0x7f)
            return fault_set(fault, OUTCOME_BAD_REQUEST,
                             "the target has a space or a control character in it");

    if (strcmp(method, "CONNECT") == 0) {
        if (!parse_authority(text, strlen(text), target, fault))
            return false;
        if (target->authority.port == 0)
            return fault_set(fault, OUTCOME_BAD_REQUEST, "CONNECT needs a port, as in host:443");
        target->form = TARGET_AUTHORITY;
        return true;
    }
    if (text[0] == '/' || (strcmp(text, "*") == 0 && strcmp(method, "OPTIONS") == 0)) {
        target->path = text;
        return true;
    }
    return parse_absolute(text, target, fault);
}

bool target_matches_host(const struct target *target, const char *value, size_t length)
{
    if (length == target->written_length && memcmp(value, target->written, length) == 0)
        return true;
    struct authority host;
    return !authority_parse(value, length, &host) &&
           strcmp(host.name, target->authority.name) == 0 &&
           (host.port ? host.port : default_port(target)) == target->authority.port;
}
