#include "config/listeners.h"

#include "config/access.h"
#include "config/pattern.h"
#include "config/values.h"

#include <stdlib.h>
#include <string.h>

static const char default_address[] = "localhost:6405";

/* "localhost" stands for both loopback addresses. */
static bool names_localhost(const char *text)
{
    return strncasecmp(text, "localhost:", strlen("localhost:")) == 0;
}

static const char *parse_endpoint(const char *text, struct endpoint *endpoint)
{
    if (strstr(text, "://"))
        return "this is a URL, where an address and a port belong, as in 127.0.0.1:6405";
    const char *colon = strrchr(text, ':');
    char host[ENDPOINT_TEXT_SIZE] = "127.0.0.1";
    if (colon && !names_localhost(text))
        snprintf(host, sizeof host, "%.*s", (int)(colon - text), text);

    struct pattern address;
    if (!colon || (host[0] != '[' && strchr(text, ':') != colon) || pattern_parse(host, &address) ||
        address.bits != ADDRESS_BITS || address.port)
        return "write an IP address and a port, as in 127.0.0.1:6405, [::1]:6405 or 0.0.0.0:6405";

    char *rest = NULL;
    unsigned long port = strtoul(colon + 1, &rest, 10);
    if (colon[1] < '0' || colon[1] > '9' || *rest || port > UINT16_MAX)
        return "the port is not a number from 0 to 65535";
    *endpoint = (struct endpoint){address.address, (uint16_t)port};
    return NULL;
}

static bool read_address(const struct reading *reading)
{
    if (!config_setting_get_string(reading->node))
        return reading_fail(reading, "must be an address and a port, as in \"127.0.0.1:6405\"");
    const char *text = reading_string(reading);
    if (!text)
        return false;
    const char *problem = parse_endpoint(text, reading->field);
    return !problem || reading_fail_quoting(reading, text, problem);
}

static void print_address(UNUSED const struct setting *setting, const void *field, FILE *out)
{
    char text[ENDPOINT_TEXT_SIZE];
    fprintf(out, "\"%s\"", endpoint_format(field, text));
}

static const struct setting_type listen_address_type = {
    sizeof(struct endpoint), .read = read_address, .print = print_address};

#define LISTENER(member) .offset = offsetof(struct listener_config, member)

const struct setting listener_settings[] = {
    {"address", &listen_address_type, LISTENER(endpoint)},
    {"priority", &whole_type, LISTENER(priority), .least = -1000, .most = 1000},
    {"unlimited", &boolean_type, LISTENER(unlimited)},
    {0},
};

/* The number of priorities in use below this one. 0 is always in use, by inherited sockets. */
static unsigned level_of(const struct config *config, int priority)
{
    unsigned level = priority > 0;
    for (size_t i = 0; i < config->listener_count; i++) {
        int other = config->listeners[i].priority;
        size_t first = 0;
        while (config->listeners[first].priority != other)
            first++;
        level += first == i && other != 0 && other < priority;
    }
    return level;
}

static const struct listener_config *find(const struct config *config,
                                          const struct endpoint *endpoint)
{
    for (size_t i = 0; i < config->listener_count; i++)
        if (endpoint_equal(&config->listeners[i].endpoint, endpoint))
            return &config->listeners[i];
    return NULL;
}

/* The kernel would refuse the second of them. */
static bool overlap(const struct endpoint *a, const struct endpoint *b)
{
    return a->port != 0 && a->port == b->port &&
           address_is_ipv4(&a->address) == address_is_ipv4(&b->address) &&
           (address_is_wildcard(&a->address) || address_is_wildcard(&b->address));
}

static bool add(const struct reading *reading, const struct listener_config *listener)
{
    struct config *config = reading->config;
    char text[ENDPOINT_TEXT_SIZE];
    endpoint_format(&listener->endpoint, text);
    if (find(config, &listener->endpoint))
        return reading_fail(reading, "%s is listed twice", text);
    for (size_t i = 0; i < config->listener_count; i++)
        if (overlap(&config->listeners[i].endpoint, &listener->endpoint))
            return reading_fail(reading, "%s overlaps an earlier listener on its port", text);
    if (config->listener_count == MOST_LISTENERS)
        return reading_fail(reading, "there may be at most %d listeners", MOST_LISTENERS);
    config->listeners[config->listener_count++] = *listener;
    if (level_of(config, INT_MAX) > PRIORITY_LEVELS)
        return reading_fail(reading, "there may be at most %d different priorities, 0 among them",
                            PRIORITY_LEVELS);
    return true;
}

static const config_setting_t *address_node(const config_setting_t *entry)
{
    return config_setting_is_group(entry) ? config_setting_get_member(entry, "address") : entry;
}

static bool read_listener(const struct reading *reading)
{
    struct listener_config listener = {0};
    struct reading address = *reading;
    address.field = &listener.endpoint;
    address.node = address_node(reading->node);
    if (config_setting_is_group(reading->node) &&
        !settings_read(reading, listener_settings, &listener, NULL))
        return false;
    if (!address.node)
        return reading_fail(reading, "this listener has no address");
    if (!read_address(&address) || !add(reading, &listener))
        return false;
    if (!names_localhost(config_setting_get_string(address.node)))
        return true;
    listener.optional = address_parse("::1", &listener.endpoint.address);
    return add(reading, &listener);
}

static bool read_listeners(const struct reading *reading)
{
    return reading_each(reading, read_listener) &&
           (reading->config->listener_count > 0 || reading_fail(reading, "must not be empty"));
}

static void print_listeners(UNUSED const struct setting *setting, const void *field, FILE *out)
{
    const struct config *config = field;
    for (size_t i = 0; i < config->listener_count; i++) {
        const struct listener_config *listener = &config->listeners[i];
        fputs(i == 0 ? "( " : ",\n           ", out);
        if (listener->priority == 0 && !listener->unlimited) {
            print_address(NULL, &listener->endpoint, out);
            continue;
        }
        fputs("{ ", out);
        FOR_EACH_SETTING (key, listener_settings)
            setting_print(key, listener, "", " ", out);
        fputs("}", out);
    }
    fputs(" )", out);
}

const struct setting_type listeners_type = {.read = read_listeners, .print = print_listeners};

static bool read_flags_or_default(const struct reading *reading)
{
    struct config *config = reading->config;
    const struct setting *listen = setting_find(reading->file_keys, "listen");
    const char *const *flags = reading->overrides->listen;
    if (flags && *flags)
        config->listener_count = 0;
    for (; flags && *flags; flags++)
        if (!setting_read_text(reading, listen, config, "--listen", *flags))
            return false;
    config->listen_is_default = config->listener_count == 0;
    return !config->listen_is_default ||
           setting_read_text(reading, listen, config, listen->name, default_address);
}

bool listeners_finish(const struct reading *reading)
{
    if (!read_flags_or_default(reading))
        return false;
    struct config *config = reading->config;
    for (size_t i = 0; i < config->listener_count; i++) {
        struct listener_config *listener = &config->listeners[i];
        listener->level = (uint8_t)level_of(config, listener->priority);
        const char *refusal = access_listener_refusal(config, &listener->endpoint);
        if (!refusal)
            continue;
        const char *const *flags = reading->overrides->listen;
        struct place place = {"--listen", 0};
        if (!flags || !*flags)
            place =
                source_place(reading->source, config_setting_get_member(reading->node, "listen"));
        char text[ENDPOINT_TEXT_SIZE];
        return place_fail(place, reading->error, "cannot listen on %s: %s",
                          endpoint_format(&listener->endpoint, text), refusal);
    }
    return true;
}

struct listener_config config_listener(const struct config *config, const struct endpoint *bound)
{
    const struct listener_config *entry = find(config, bound);
    if (!entry)
        entry = find(config, &(struct endpoint){bound->address, 0});
    if (entry)
        return *entry;
    return (struct listener_config){.endpoint = *bound, .level = (uint8_t)level_of(config, 0)};
}
