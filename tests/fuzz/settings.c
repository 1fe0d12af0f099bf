/* Configuration files: each is refused with a line, or prints as a file that means the same. */
#include "../unit/load_config.h"
#include "config/print.h"
#include "fuzz.h"

static char *printed(const struct config *config)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    config_print(config, out);
    fclose(out);
    return text;
}

static void check_reads_back(const struct config *config)
{
    char *first = printed(config);
    struct config *again = load_config(first, NULL);
    char *second = printed(again);
    assert(strcmp(first, second) == 0);
    free(second);
    config_release(again);
    free(first);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Made-up paths are not to be opened. */
    if (memmem(data, size, "@include", strlen("@include")) ||
        memmem(data, size, "_file", strlen("_file")))
        return -1;

    struct config_error error;
    struct config *config = try_config((const char *)data, size, NULL, &error);
    if (!config) {
        const char *line = strchr(error.text, ':') + 1;
        assert(strtoul(line, NULL, 10) > 0 || memchr(data, '\0', size));
        return 0;
    }
    struct host_policy policy = config_host_policy(config, "a.example");
    assert(policy.max_requests > 0 && policy.burst > 0 && policy.interval >= 0);
    for (size_t i = 0; i < config->listener_count; i++)
        assert(config->listeners[i].level < PRIORITY_LEVELS);
    check_reads_back(config);
    config_release(config);
    return 0;
}
