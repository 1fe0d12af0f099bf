/*
 * Allowances as JSON, for the state file and the fleet. A record holds either a gate's own or one
 * credential's, under the credential's hash.
 */
#pragma once

#include "dispatch/dispatcher.h"

/* Appends to an array the gate's records that are news to this reader, or with `all` those that are
 * not whole. Each has "credential", unless it is the gate's own, and "whole_at". */
void records_take(struct gate *gate, enum news reader, bool all, const struct provenance *from,
                  json_t *records);
bool records_have_news(const struct gate *gate, enum news reader);

/* The gate is then to be placed. */
void records_merge(struct dispatcher *dispatcher, struct gate *gate, json_t *record,
                   const struct provenance *from);
