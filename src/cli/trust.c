#include "cli/trust.h"

#include "cli/command.h"
#include "inspect/bundle.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const struct reader {
    const char *name;
    const char *unless_set[2]; /* what the program reads instead, in order */
    bool adds_to_roots;        /* the program trusts its built-in roots as well */
} readers[TRUST_VARIABLES] = {
    {.name = "SSL_CERT_FILE"}, /* OpenSSL, Python, Go, Ruby */
    {.name = "CURL_CA_BUNDLE"},
    {.name = "REQUESTS_CA_BUNDLE", .unless_set = {"CURL_CA_BUNDLE"}},
    {.name = "PIP_CERT", .unless_set = {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}},
    {.name = "AWS_CA_BUNDLE", .unless_set = {"REQUESTS_CA_BUNDLE"}},
    {.name = "GIT_SSL_CAINFO"},
    {.name = "CARGO_HTTP_CAINFO"},
    {.name = "DENO_CERT", .adds_to_roots = true},
    {.name = "NODE_EXTRA_CA_CERTS", .adds_to_roots = true},
    {.name = "HEADGATE_CA", .adds_to_roots = true}, /* for programs that read none of these */
};

static const char *readable_file_in(const char *variable)
{
    const char *path = variable ? getenv(variable) : NULL;
    return path && access(path, R_OK) == 0 ? path : NULL;
}

/* The roots that the program would have used, or NULL for none. */
static const char *roots_of(const struct reader *reader)
{
    const char *roots = readable_file_in(reader->name);
    for (size_t i = 0; !roots && i < COUNT_OF(reader->unless_set); i++)
        roots = readable_file_in(reader->unless_set[i]);
    if (roots || reader->adds_to_roots)
        return roots;
    return access(bundle_system_roots(), R_OK) == 0 ? bundle_system_roots() : NULL;
}

/* Returns NULL, or what is wrong. */
static const char *write_bundle(const char *roots, const struct ca *ca, int *fd)
{
    struct buffer pem = {0};
    const char *problem = bundle_write(roots, ca, &pem);
    errno = ENOSPC; /* which is what a short write means */
    if (!problem &&
        ((*fd = memfd_create("roots", MFD_CLOEXEC)) < 0 ||
         write(*fd, buffer_data(&pem), buffer_size(&pem)) != (ssize_t)buffer_size(&pem)))
        problem = strerror(errno);
    buffer_free(&pem);
    return problem;
}

int trust_prepare(const struct ca *ca, struct variable variables[TRUST_VARIABLES],
                  struct trust_paths *paths)
{
    const char *roots[TRUST_VARIABLES];
    for (size_t i = 0; i < TRUST_VARIABLES; i++) {
        roots[i] = roots_of(&readers[i]);
        size_t same = 0;
        while (strcmp(roots[same] ?: "", roots[i] ?: "") != 0)
            same++;
        variables[i] = (struct variable){readers[i].name, paths->of[same]};
        if (same < i)
            continue;

        int fd = -1;
        const char *problem = write_bundle(roots[i], ca, &fd);
        if (problem)
            return cli_failure("cannot make a bundle for %s from %s: %s", readers[i].name,
                               roots[i] ?: "the CA", problem);
        snprintf(paths->of[i], sizeof paths->of[i], "/proc/%d/fd/%d", getpid(), fd);
    }
    return EXIT_SUCCESS;
}
