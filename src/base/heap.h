/*
 * A min-heap whose nodes are embedded in what it orders, so that no operation can fail. It is a
 * pairing heap: adding takes constant time, and removing amortised logarithmic time.
 */
#pragma once

#include "base/common.h"

struct heap_node {
    int64_t key; /* constant while the node is in a heap */
    struct heap_node *child, *sibling;
    struct heap_node *back; /* the node whose child or sibling this is */
};

/* A zeroed one is empty. */
struct heap {
    struct heap_node *least;
};

void heap_add(struct heap *heap, struct heap_node *node, int64_t key);
void heap_remove(struct heap *heap, struct heap_node *node);

/* INT64_MAX if the heap is empty. */
static inline int64_t heap_least_key(const struct heap *heap)
{
    return heap->least ? heap->least->key : INT64_MAX;
}
