/*
 * The command that `run` wraps. It shares this process's streams, terminal and process group, and
 * this process stands in for it: it passes signals on, stops when it stops and ends as it ends.
 */
#pragma once

#include "base/loop.h"

#include <signal.h>
#include <sys/resource.h>

enum child_event {
    CHILD_SUSPENDED, /* this process stops too, as soon as it has been told */
    CHILD_ENDED,
};

struct child {
    void (*notify)(struct child *child, enum child_event event);

    pid_t pid;
    int wait_status;
    bool was_told_to_suspend;
    ev_io signals;

    /* What this process inherited and has since changed. */
    sigset_t mask;
    struct sigaction on_pipe, on_child;
    struct rlimit descriptors;
};

/* Before the service starts. From now on signals wait for the command. */
void child_prepare(struct child *child);

/* Returns EXIT_SUCCESS, or says why it cannot start and returns the status that a shell would. */
int child_start(struct child *child, struct loop *loop, char **arguments, char **environment);

/* After CHILD_ENDED. Whether any process that descends from the command is still there. */
bool child_left_processes(void);

/* After CHILD_ENDED. Returns the command's exit status, or dies of the signal that it died of. */
int child_share_fate(const struct child *child);
