#include "config/pattern.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char digits[] = "0123456789";

static bool is_number(const char *text)
{
    return *text && !text[strspn(text, digits)];
}

struct pattern pattern_of_address(const struct address *address, uint16_t port)
{
    return (struct pattern){port, PATTERN_RANGE, ADDRESS_BITS, .address = *address};
}

struct pattern pattern_of_authority(const struct authority *authority)
{
    if (authority->is_address)
        return pattern_of_address(&authority->address, authority->port);
    struct pattern pattern = {.port = authority->port, .kind = PATTERN_NAME};
    memcpy(pattern.name, authority->name, strlen(authority->name) + 1);
    return pattern;
}

/* `text` is empty or ":port". */
static const char *parse_port(const char *text, struct pattern *pattern)
{
    if (!*text)
        return NULL;
    unsigned long port = *text == ':' && is_number(text + 1) ? strtoul(text + 1, NULL, 10) : 0;
    if (port < 1 || port > UINT16_MAX)
        return "the port is not a number from 1 to 65535";
    pattern->port = (uint16_t)port;
    return NULL;
}

/* Resolvers take "10", "192.168" and "010.0.0.1" for addresses that their writer did not mean. */
static bool is_unambiguous(const char *text, size_t length, const struct authority *host)
{
    if (!host->is_address) {
        const char *last_dot = strrchr(host->name, '.');
        return !is_number(last_dot ? last_dot + 1 : host->name);
    }
    const char *colon = memchr(text, ':', length);
    bool is_ipv6 = colon != memrchr(text, ':', length);
    size_t canonical = strlen(host->name);
    return is_ipv6 || (strncmp(text, host->name, canonical) == 0 &&
                       (canonical == length || strchr(".:", text[canonical])));
}

static const char *parse_host(const char *text, size_t length, struct pattern *pattern)
{
    if (memchr(text, '*', length))
        return "* stands only alone or as in *.example.com; a range is written 10.0.0.0/8";
    if (memchr(text, ',', length))
        return "each pattern needs quotes of its own, as in [ \"a.example\", \"b.example\" ]";
    struct authority host;
    const char *problem = authority_parse(text, length, &host);
    if (problem)
        return problem;
    if (!is_unambiguous(text, length, &host))
        return is_number(text) ? "this is a port or a number, where a host belongs"
                               : "an IPv4 address is four numbers up to 255 without leading zeros";

    *pattern = pattern_of_authority(&host);
    return NULL;
}

static const char *parse_range(const char *text, const char *slash, struct pattern *pattern)
{
    size_t length = (size_t)(slash - text);
    const char *problem = parse_host(text, length, pattern);
    if (problem)
        return problem;
    if (pattern->kind != PATTERN_RANGE || pattern->port)
        return "this is a URL with a path, where only a host belongs";

    unsigned implied = memchr(text, ':', length) ? 0 : IPV4_PREFIX_BITS;
    char *rest = NULL;
    unsigned long bits = strtoul(slash + 1, &rest, 10);
    if (strspn(slash + 1, digits) == 0 || bits > ADDRESS_BITS - implied || (*rest && *rest != ':'))
        return "the prefix length is not a number up to 32, or for IPv6 up to 128";
    pattern->bits = (uint8_t)(bits + implied);
    pattern->address = address_masked(&pattern->address, pattern->bits);
    return parse_port(rest, pattern);
}

static const char *parse_suffix(const char *text, enum pattern_kind kind, struct pattern *pattern)
{
    const char *problem = parse_host(text, strlen(text), pattern);
    if (problem)
        return problem;
    if (pattern->kind != PATTERN_NAME)
        return "an address has no subdomains; a range is written 10.0.0.0/8";
    pattern->kind = (uint8_t)kind;
    return NULL;
}

const char *pattern_parse(const char *text, struct pattern *pattern)
{
    *pattern = (struct pattern){.kind = PATTERN_ANY};
    if (strstr(text, "://"))
        return "this is a URL, where only its host belongs";
    if (text[0] == ':' && is_number(text + 1))
        return "this is a port without a host";
    const char *slash = strchr(text, '/');
    if (slash)
        return parse_range(text, slash, pattern);
    if (text[0] == '*' && (!text[1] || text[1] == ':'))
        return parse_port(text + 1, pattern);
    if (text[0] == '*' && text[1] == '.')
        return parse_suffix(text + 2, PATTERN_SUBDOMAINS, pattern);
    if (text[0] == '.')
        return parse_suffix(text + 1, PATTERN_DOMAIN, pattern);
    return parse_host(text, strlen(text), pattern);
}

static int format_range(const struct pattern *pattern, char text[PATTERN_TEXT_SIZE])
{
    char address[ADDRESS_TEXT_SIZE];
    address_format(&pattern->address, address);
    bool is_ipv4 = address_is_ipv4(&pattern->address);
    int length = sprintf(text, !is_ipv4 && pattern->port ? "[%s]" : "%s", address);
    if (pattern->bits < ADDRESS_BITS)
        length += sprintf(text + length, "/%d", pattern->bits - (is_ipv4 ? IPV4_PREFIX_BITS : 0));
    return length;
}

const char *pattern_format(const struct pattern *pattern, char text[PATTERN_TEXT_SIZE])
{
    static const char *const prefixes[] = {
        [PATTERN_ANY] = "*",
        [PATTERN_DOMAIN] = ".",
        [PATTERN_SUBDOMAINS] = "*.",
        [PATTERN_NAME] = "",
    };
    int length = pattern->kind == PATTERN_RANGE
                     ? format_range(pattern, text)
                     : sprintf(text, "%s%s", prefixes[pattern->kind], pattern->name);
    if (pattern->port)
        sprintf(text + length, ":%u", pattern->port);
    return text;
}

size_t pattern_size(const struct pattern *pattern)
{
    return offsetof(struct pattern, name) +
           (pattern->kind == PATTERN_RANGE ? sizeof pattern->address : strlen(pattern->name) + 1);
}

bool pattern_is_loopback(const struct pattern *pattern)
{
    struct authority host = {.is_address = pattern->kind == PATTERN_RANGE};
    if (!host.is_address) {
        memcpy(host.name, pattern->name, strlen(pattern->name) + 1);
        return authority_is_loopback(&host);
    }
    host.address = pattern->address;
    if (pattern->bits == ADDRESS_BITS)
        return authority_is_loopback(&host);
    return pattern->bits >= IPV4_PREFIX_BITS + 8 && address_is_loopback(&host.address);
}
