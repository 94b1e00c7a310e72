#include "core/throttle/annex.h"

#include <stddef.h>
#include <string.h>

_Static_assert(offsetof(struct annex, auto_room) == ANNEX_RULES_ROOM + 8192 &&
                   offsetof(struct annex, link_room) == ANNEX_RULES_ROOM + 16384 &&
                   offsetof(struct annex, cap_room) == ANNEX_RULES_ROOM + 17408 &&
                   offsetof(struct annex, peer_totals) == ANNEX_RULES_ROOM + 40960 &&
                   sizeof(struct annex) == ANNEX_RULES_ROOM + 65536,
               "the shared pool's layout depends on it");

void annex_copy(struct annex *to, const struct annex *from)
{
    atomic_store(&to->required, atomic_load(&from->required));
    if (annex_has(to, FEATURE_AUTO))
        memcpy(to->auto_room, from->auto_room, sizeof to->auto_room);
    if (annex_has(to, FEATURE_LINK))
        memcpy(to->link_room, from->link_room, sizeof to->link_room);
    if (annex_has(to, FEATURE_CAP))
        memcpy(to->cap_room, from->cap_room, sizeof to->cap_room);
    if (annex_has(to, FEATURE_RULES))
        memcpy(&to->rules, &from->rules, sizeof to->rules);
}

void annex_set_network(struct annex *annex, const struct network *network)
{
    if (!network->is_set && !network->has_seed && network->spared_billionths == 0 &&
        !annex_has(annex, FEATURE_LINK))
        return;
    network_state_write(&annex->network, network);
    annex_require(annex, FEATURE_LINK);
}
