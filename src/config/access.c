/*
 * A destination has a name, as written, and an address, as connected to. Each is matched against
 * access.allow and access.deny, and an allow entry stands only if it is more specific than every
 * deny entry that matches. The built-in refusals yield only to a standing entry that is at least
 * as specific as they are.
 */
#include "config/access.h"

#include "config/pattern_set.h"

enum {
    IPV4_LOOPBACK_BITS = IPV4_PREFIX_BITS + 8,
    IPV4_LINK_LOCAL_BITS = IPV4_PREFIX_BITS + 16,
    IPV6_LINK_LOCAL_BITS = 10,
};

struct matches {
    struct pattern_match by_name, by_address;
};

const char *access_listener_refusal(const struct config *config, const struct endpoint *bound)
{
    if (address_is_loopback(&bound->address) || config->access.clients ||
        config->access.password_file)
        return NULL;
    return "a listener beyond loopback needs access.clients or access.password_file to say who "
           "may use it";
}

bool access_admits_client(const struct config *config, const struct address *client)
{
    if (address_is_loopback(client))
        return true;
    if (!config->access.clients)
        return config->access.password_file != NULL;
    struct pattern subject = pattern_of_address(client, 0);
    return pattern_set_best(config->access.clients, &subject).tier != TIER_NONE;
}

/* Strictly; and a suffix and a range, or a name and an address, are equally specific. */
static bool is_more_specific(const struct pattern_match *a, const struct pattern_match *b)
{
    if (a->tier != b->tier)
        return a->tier > b->tier;
    if (a->tier == TIER_ANY && a->has_port != b->has_port)
        return a->has_port;
    if (a->tier != TIER_ANY && (a->kind == PATTERN_RANGE) != (b->kind == PATTERN_RANGE))
        return false;
    if (a->length != b->length)
        return a->length > b->length;
    return a->kind != b->kind ? a->kind > b->kind : a->has_port > b->has_port;
}

static struct pattern_match match_address(const struct pattern_set *set,
                                          const struct address *address, uint16_t port)
{
    struct pattern subject = pattern_of_address(address, port);
    struct pattern_match match = pattern_set_best(set, &subject);
    subject.address = address_reached(address);
    struct pattern_match reached = pattern_set_best(set, &subject);
    return is_more_specific(&reached, &match) ? reached : match;
}

static struct matches match(const struct pattern_set *set, const struct authority *target,
                            const struct address *address)
{
    struct matches matches = {0};
    if (set && !target->is_address) {
        struct pattern name = pattern_of_authority(target);
        matches.by_name = pattern_set_best(set, &name);
    }
    if (set && address)
        matches.by_address = match_address(set, address, target->port);
    return matches;
}

static void drop_unless_standing(struct pattern_match *allowed, const struct matches *denied)
{
    if (!is_more_specific(allowed, &denied->by_name) ||
        !is_more_specific(allowed, &denied->by_address))
        *allowed = (struct pattern_match){.tier = TIER_NONE};
}

/* Anyone who controls a name under a wildcard could point it anywhere, so those open nothing. */
static bool opens_range(const struct matches *allowed, unsigned bits)
{
    return allowed->by_name.tier == TIER_EXACT ||
           (allowed->by_address.kind == PATTERN_RANGE && allowed->by_address.length >= bits);
}

static bool opens_port(const struct pattern_match *allowed)
{
    return allowed->tier > TIER_ANY || allowed->has_port;
}

static unsigned link_local_bits(const struct address *address)
{
    return address_is_ipv4(address) ? IPV4_LINK_LOCAL_BITS : IPV6_LINK_LOCAL_BITS;
}

static bool is_closed_own_address(const struct access_question *question,
                                  const struct address *address, const struct matches *allowed)
{
    if (!address)
        return authority_is_loopback(question->target) && !opens_range(allowed, IPV4_LOOPBACK_BITS);
    if (address_is_loopback(address) || address_is_wildcard(address))
        return !opens_range(allowed, address_is_ipv4(address) ? IPV4_LOOPBACK_BITS : ADDRESS_BITS);
    return question->address_is_own && !opens_range(allowed, ADDRESS_BITS);
}

static const char *judge(const struct config *config, const struct access_question *question,
                         const struct address *address, struct matches allowed)
{
    struct matches denied = match(config->access.deny, question->target, address);
    drop_unless_standing(&allowed.by_name, &denied);
    drop_unless_standing(&allowed.by_address, &denied);
    if ((denied.by_name.tier != TIER_NONE || denied.by_address.tier != TIER_NONE) &&
        allowed.by_name.tier == TIER_NONE && allowed.by_address.tier == TIER_NONE)
        return "access.deny refuses this destination; a more specific entry in access.allow "
               "would permit it";

    if (address && address_is_link_local(address) &&
        !opens_range(&allowed, link_local_bits(address)))
        return "link-local destinations are refused unless access.allow names them";
    if (question->client_is_local)
        return NULL;
    if (is_closed_own_address(question, address, &allowed))
        return "clients on other machines cannot reach this machine's own addresses unless "
               "access.allow names them";
    uint16_t port = question->target->port;
    if (question->is_tunnel && port != 80 && port != 443 && !opens_port(&allowed.by_name) &&
        !opens_port(&allowed.by_address))
        return "clients on other machines can tunnel only to ports 80 and 443 unless access.allow "
               "names the host or the port";
    return NULL;
}

const char *access_refusal(const struct config *config, const struct access_question *question)
{
    const struct authority *target = question->target;
    const struct address *address = question->address;
    if (!address && target->is_address)
        address = &target->address;
    return judge(config, question, address, match(config->access.allow, target, address));
}

const char *access_early_refusal(const struct config *config,
                                 const struct access_question *question)
{
    if (question->target->is_address)
        return access_refusal(config, question);
    struct matches at_best = match(config->access.allow, question->target, NULL);
    at_best.by_address = pattern_set_narrowest_range(config->access.allow);
    return judge(config, question, NULL, at_best);
}
