#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Starts a thread that takes no signals. With `thread` NULL it is detached. */
bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument);
