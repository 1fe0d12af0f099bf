/*
 * Patterns, each with a value. A look-up costs one hash probe per label of the name or per prefix
 * length in use, however many patterns there are. A null pointer is an empty set.
 */
#pragma once

#include "config/arena.h"
#include "config/pattern.h"

struct pattern_set;

/* How specific a match is, as far as a name's can be compared with an address's. */
enum pattern_tier {
    TIER_NONE, /* nothing matched */
    TIER_ANY,  /* "*", or a range of all addresses */
    TIER_PART, /* a suffix or a range */
    TIER_EXACT,
};

struct pattern_match {
    enum pattern_tier tier;
    enum pattern_kind kind;
    unsigned length; /* of the name, or of the range's prefix */
    bool has_port;
    void *value;
};

/* Returns where the pattern's value is kept, which is NULL at first; NULL for lack of memory. */
void **pattern_set_add(struct pattern_set **set, const struct pattern *pattern,
                       struct arena **arena);

/* Calls `visit` for each pattern that matches all that `subject` does, the most specific first,
 * until it returns false. */
typedef bool pattern_visitor(const struct pattern_match *match, void *context);
void pattern_set_match(const struct pattern_set *set, const struct pattern *subject,
                       pattern_visitor *visit, void *context);

struct pattern_match pattern_set_best(const struct pattern_set *set, const struct pattern *subject);

/* The best match that any address could have; TIER_NONE if the set has no range. */
struct pattern_match pattern_set_narrowest_range(const struct pattern_set *set);

/* Steps through the patterns in the order of adding. `*cursor` starts as NULL. */
bool pattern_set_next(const struct pattern_set *set, const void **cursor, struct pattern *pattern);
