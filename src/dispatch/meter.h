/* What is known of one quota that an origin announces, and of what calls cost in it. */
#pragma once

#include "dispatch/allowance.h"

enum {
    DOUBTS_TO_IGNORE = 2
};

struct meter {
    uint32_t id;
    enum unit unit;
    bool is_steady;
    bool has_size; /* else `size` is the most that was ever left */
    enum reset_form {
        RESET_AS_READ,
        RESET_ROUNDED_DOWN,
        RESET_IN_MILLISECONDS,
    } reset_form;
    uint8_t samples;
    /* How often a call was accepted although nothing was left; negative once a refusal has shown
     * that the origin means it. */
    int8_t doubts;
    double size, left;
    nanos heard_at; /* when that much was left; 0 if nothing has been heard */
    nanos full_at;  /* NEVER if unknown */
    double cost;    /* of a call of the usual size */
};

/* Calls that have started and are not answered, and so may be missing from what was announced. */
struct pending {
    unsigned calls;
    double weight; /* as so many calls of the usual size */
};

double meter_level(const struct meter *meter, struct pending pending, nanos now);

/* When a call of this weight may start: NEVER if only an answer can tell. `tried_at` is when the
 * last call started or ended. */
nanos meter_opens_at(const struct meter *meter, double weight, struct pending pending,
                     nanos tried_at, nanos now);

void meter_hear(struct meter *meter, const struct announcement *announced,
                const struct answer *answer, const struct call *call, nanos now);

/* Whether an announcement must be of another quota, although it has this one's name and size. */
bool meter_is_not(const struct meter *meter, const struct announcement *announced,
                  const struct call *call, nanos now);

/* For calls whose answers will never be seen. */
void meter_charge(struct meter *meter, struct pending lost, nanos now);

json_t *meter_save(const struct meter *meter, nanos shift);
/* False if it makes no sense. */
bool meter_load(struct meter *meter, json_t *saved, const struct provenance *from);
void meter_merge(struct meter *meter, const struct meter *other, nanos now);
