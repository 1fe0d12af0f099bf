/* Connections for one client alone. The pool must outlive the transfers that use it. */
#pragma once

struct private_pool;

/* NULL for lack of memory. */
struct private_pool *private_pool_new(void);
void private_pool_free(struct private_pool *pool);
