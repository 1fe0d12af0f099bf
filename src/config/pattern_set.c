#include "config/pattern_set.h"

#include "config/arena_hash.h"

struct entry {
    UT_hash_handle hh;
    struct pattern_match match;
    char key[]; /* the pattern's significant bytes */
};

struct pattern_set {
    struct entry *entries;
    bool has_ports;
    bool has_prefix[ADDRESS_BITS + 1];
    struct pattern_match narrowest_range;
};

struct search {
    const struct pattern_set *set;
    uint16_t port;
    pattern_visitor *visit;
    void *context;
};

static enum pattern_tier tier_of(const struct pattern *pattern)
{
    if (pattern->kind == PATTERN_NAME || pattern->bits == ADDRESS_BITS)
        return TIER_EXACT;
    if (pattern->kind != PATTERN_RANGE)
        return pattern->kind == PATTERN_ANY ? TIER_ANY : TIER_PART;
    unsigned shortest = address_is_ipv4(&pattern->address) ? IPV4_PREFIX_BITS : 0;
    return pattern->bits == shortest ? TIER_ANY : TIER_PART;
}

static struct pattern_match match_of(const struct pattern *pattern)
{
    return (struct pattern_match){
        .tier = tier_of(pattern),
        .kind = pattern->kind,
        .length = pattern->kind == PATTERN_RANGE ? pattern->bits : (unsigned)strlen(pattern->name),
        .has_port = pattern->port != 0,
    };
}

static struct entry *find(const struct pattern_set *set, const struct pattern *pattern)
{
    struct entry *entry = NULL;
    unsigned size = (unsigned)pattern_size(pattern);
    HASH_FIND(hh, set->entries, pattern, size, entry);
    return entry;
}

static struct entry *insert(struct pattern_set *set, const struct pattern *pattern,
                            struct arena **arena)
{
    unsigned size = (unsigned)pattern_size(pattern);
    struct entry *entry = arena_alloc(arena, sizeof *entry + size);
    if (!entry)
        return NULL;
    entry->match = match_of(pattern);
    memcpy(entry->key, pattern, size);
    HASH_ADD_KEYPTR(hh, set->entries, entry->key, size, entry);
    if (!entry->hh.tbl)
        return NULL;

    set->has_ports |= pattern->port != 0;
    if (pattern->kind == PATTERN_RANGE) {
        set->has_prefix[pattern->bits] = true;
        struct pattern_match *narrowest = &set->narrowest_range;
        narrowest->kind = PATTERN_RANGE;
        narrowest->tier = MAX(narrowest->tier, entry->match.tier);
        narrowest->length = MAX(narrowest->length, entry->match.length);
        narrowest->has_port |= entry->match.has_port;
    }
    return entry;
}

void **pattern_set_add(struct pattern_set **set, const struct pattern *pattern,
                       struct arena **arena)
{
    if (!*set)
        *set = arena_alloc(arena, sizeof **set);
    if (!*set)
        return NULL;
    struct entry *entry = find(*set, pattern);
    if (!entry)
        entry = insert(*set, pattern, arena);
    return entry ? &entry->match.value : NULL;
}

/* This and the searches below return whether to go on. */
static bool probe_port(const struct search *search, struct pattern *key, uint16_t port)
{
    key->port = port;
    const struct entry *entry = find(search->set, key);
    return !entry || search->visit(&entry->match, search->context);
}

static bool probe(const struct search *search, struct pattern *key)
{
    if (search->port && search->set->has_ports && !probe_port(search, key, search->port))
        return false;
    return probe_port(search, key, 0);
}

static bool probe_name(const struct search *search, enum pattern_kind kind, const char *name)
{
    struct pattern key;
    key.kind = (uint8_t)kind;
    key.bits = 0;
    memcpy(key.name, name, strlen(name) + 1);
    return probe(search, &key);
}

static bool search_names(const struct search *search, const struct pattern *subject)
{
    const char *name = subject->name;
    if (subject->kind != PATTERN_DOMAIN && !probe_name(search, subject->kind, name))
        return false;
    if (!probe_name(search, PATTERN_DOMAIN, name))
        return false;
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.'))
        if (!probe_name(search, PATTERN_SUBDOMAINS, dot + 1) ||
            !probe_name(search, PATTERN_DOMAIN, dot + 1))
            return false;
    return true;
}

static bool search_ranges(const struct search *search, const struct pattern *subject)
{
    /* An IPv6 range such as ::/0 does not hold the IPv4 addresses that are mapped into it. */
    int shortest = address_is_ipv4(&subject->address) ? IPV4_PREFIX_BITS : 0;
    struct pattern key = *subject;
    for (int bits = subject->bits; bits >= shortest; bits--) {
        if (!search->set->has_prefix[bits])
            continue;
        key.bits = (uint8_t)bits;
        key.address = address_masked(&key.address, key.bits);
        if (!probe(search, &key))
            return false;
    }
    return true;
}

void pattern_set_match(const struct pattern_set *set, const struct pattern *subject,
                       pattern_visitor *visit, void *context)
{
    if (!set)
        return;
    struct search search = {set, subject->port, visit, context};
    if (subject->kind == PATTERN_ANY ||
        (subject->kind == PATTERN_RANGE ? search_ranges : search_names)(&search, subject))
        probe_name(&search, PATTERN_ANY, "");
}

static bool keep_first(const struct pattern_match *match, void *best)
{
    *(struct pattern_match *)best = *match;
    return false;
}

struct pattern_match pattern_set_best(const struct pattern_set *set, const struct pattern *subject)
{
    struct pattern_match best = {.tier = TIER_NONE};
    pattern_set_match(set, subject, keep_first, &best);
    return best;
}

struct pattern_match pattern_set_narrowest_range(const struct pattern_set *set)
{
    return set ? set->narrowest_range : (struct pattern_match){.tier = TIER_NONE};
}

bool pattern_set_next(const struct pattern_set *set, const void **cursor, struct pattern *pattern)
{
    if (!set)
        return false;
    const struct entry *last = *cursor;
    const struct entry *entry = last ? last->hh.next : set->entries;
    if (!entry)
        return false;
    memcpy(pattern, entry->key, entry->hh.keylen);
    *cursor = entry;
    return true;
}
