#include "base/heap.h"

/* Joins two trees, either of which may be missing. A root's `sibling` and `back` mean nothing. */
static struct heap_node *join(struct heap_node *a, struct heap_node *b)
{
    if (!a || !b)
        return a ? a : b;
    struct heap_node *root = b->key < a->key ? b : a;
    struct heap_node *below = root == a ? b : a;
    below->back = root;
    below->sibling = root->child;
    if (root->child)
        root->child->back = below;
    root->child = below;
    return root;
}

/* Joining in pairs, and then the pairs from last to first, is what keeps the trees shallow. */
static struct heap_node *join_siblings(struct heap_node *first)
{
    struct heap_node *pairs = NULL;
    while (first) {
        struct heap_node *second = first->sibling;
        struct heap_node *rest = second ? second->sibling : NULL;
        struct heap_node *pair = join(first, second);
        pair->sibling = pairs;
        pairs = pair;
        first = rest;
    }
    struct heap_node *root = NULL;
    while (pairs) {
        struct heap_node *pair = pairs;
        pairs = pair->sibling;
        root = join(root, pair);
    }
    return root;
}

void heap_add(struct heap *heap, struct heap_node *node, int64_t key)
{
    *node = (struct heap_node){.key = key};
    heap->least = join(heap->least, node);
}

void heap_remove(struct heap *heap, struct heap_node *node)
{
    if (node == heap->least) {
        heap->least = NULL;
    } else {
        if (node->back->child == node)
            node->back->child = node->sibling;
        else
            node->back->sibling = node->sibling;
        if (node->sibling)
            node->sibling->back = node->back;
    }
    heap->least = join(heap->least, join_siblings(node->child));
}
