/*
 * Allowances as JSON, for the state file and the fleet. A record holds either a gate's own or one
 * credential's, under the credential's hash.
 */
#pragma once

#include "dispatch/dispatcher.h"

/* Makes news to this reader of all the gate's records. */
void records_repeat(struct gate *gate, enum news reader, nanos now);

/* Returns an array of up to `most` records that are news to this reader, and then no longer are.
 * Each has "whole_at" and, unless it is the gate's own, "credential". */
json_t *records_take(struct gate *gate, enum news reader, size_t most, nanos shift);
bool records_have_news(const struct gate *gate, enum news reader);

/* The gate is then to be placed. */
void records_merge(struct dispatcher *dispatcher, struct gate *gate, json_t *record,
                   const struct provenance *from);
