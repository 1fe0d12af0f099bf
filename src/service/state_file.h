/*
 * The file in which a daemon keeps what is spent and what is paused. It is lines of JSON: the first
 * has the version and the key of the credentials' hashes, and each further one a gate's records.
 * Changes are appended as they happen, off the event loops, and the file is written anew when it
 * has doubled. It is not made until there is something to keep.
 */
#pragma once

#include "dispatch/admission.h"

struct state_file;

/* Reads the file, before the first call. With `keeps_key` identity_key stays as it is, and else
 * becomes the file's. Trouble is logged; NULL if there will be no file. */
struct state_file *state_file_open(struct admission *admission, bool keeps_key);

/* Writes it for the last time, once the loop will not run again. */
void state_file_close(struct state_file *file);
