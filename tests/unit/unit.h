/* cmocka, after the headers that it expects. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#define CMOCKA_DISABLE_DEPRECTATION_WARNINGS /* so spelt; release 2 renames what 1.1 offers */
#include <cmocka.h>
