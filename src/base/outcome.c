#include "base/outcome.h"

#include <stdarg.h>
#include <stdio.h>

const struct outcome_info outcomes[OUTCOME_COUNT] = {
#define X(constant, name, status, error_type) {name, status, error_type},
    OUTCOMES(X)
#undef X
};

const struct fault fault_no_memory = {OUTCOME_NO_MEMORY, "the proxy is out of memory"};
const struct fault fault_no_descriptors = {
    OUTCOME_NO_DESCRIPTORS,
    "the proxy is short of file descriptors; raise its limit (ulimit -n, or LimitNOFILE)"};

bool fault_set(struct fault *fault, enum outcome outcome, const char *format, ...)
{
    fault->outcome = outcome;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault->cause, sizeof fault->cause, format, arguments);
    va_end(arguments);
    return false;
}
