/* What `run` says at its end. */
#pragma once

#include "base/clock.h"

#include <stdio.h>

void summary_print(FILE *out, nanos duration);
