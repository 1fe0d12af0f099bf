#include "upstream/addresses.h"

/* Half of the places are kept for each family, since a whole family may be out of reach. */
void addresses_add(struct addresses *addresses, const struct sockaddr *from)
{
    struct endpoint found;
    if (!endpoint_from_socket(from, &found))
        return;
    unsigned alike = 0;
    for (unsigned i = 0; i < addresses->count; i++)
        alike += address_is_ipv4(&addresses->list[i]) == address_is_ipv4(&found.address);
    if (alike < MOST_ADDRESSES / 2)
        addresses->list[addresses->count++] = found.address;
}

bool addresses_implied(const struct authority *authority, struct addresses *addresses)
{
    if (authority->is_address) {
        addresses->count = 1;
        addresses->list[0] = authority->address;
        return true;
    }
    addresses->count = 2;
    return authority_is_loopback(authority) && address_parse("127.0.0.1", &addresses->list[0]) &&
           address_parse("::1", &addresses->list[1]);
}
