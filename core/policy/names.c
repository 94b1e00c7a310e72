#include "core/policy/names.h"

#include <netdb.h>
#include <string.h>

#include "core/base/base.h"
#include "core/policy/endpoint.h"

struct answer {
    uint8_t address[16];
    uint64_t order; // higher is later
    int64_t given_ns;
    char name[HOST_NAME_SIZE];
};

PLACED_LAST struct answer name_answers[NAMES_MAX];
static size_t answer_count;
static uint64_t latest_order;
static int64_t (*clock_ns)(void);

static struct answer *place_for(struct span name, const uint8_t address[16], bool is_lasting)
{
    struct answer *oldest = name_answers;
    for (struct answer *answer = name_answers; answer < name_answers + answer_count; answer++) {
        if (memcmp(answer->address, address, sizeof answer->address) == 0 &&
            span_is(name, answer->name) && (answer->given_ns == NEVER_NS) == is_lasting)
            return answer;
        if (oldest->given_ns == NEVER_NS ||
            (answer->given_ns != NEVER_NS && answer->order < oldest->order))
            oldest = answer;
    }
    return answer_count < NAMES_MAX ? &name_answers[answer_count++] : oldest;
}

void names_note(struct span name, const uint8_t address[16], int64_t (*now_ns)(void))
{
    span_take_suffix(&name, ".");
    if (name.length >= HOST_NAME_SIZE)
        name = span_after(name, name.length - (HOST_NAME_SIZE - 1));
    struct answer *answer = place_for(name, address, now_ns == NULL);
    for (size_t i = 0; i < name.length; i++)
        answer->name[i] = ascii_lower(name.data[i]);
    answer->name[name.length] = '\0';
    memcpy(answer->address, address, sizeof answer->address);
    answer->order = now_ns ? ++latest_order : 0;
    answer->given_ns = now_ns ? now_ns() : NEVER_NS;
    clock_ns = now_ns ? now_ns : clock_ns;
}

void names_forget_lasting(void)
{
    for (size_t i = answer_count; i > 0; i--)
        if (name_answers[i - 1].given_ns == NEVER_NS)
            name_answers[i - 1] = name_answers[--answer_count];
}

bool name_fits(const char *pattern, struct span name)
{
    return pattern[0] == '*' ? span_take_suffix(&name, pattern + 1) : span_is(name, pattern);
}

// Many programs answer these themselves.
static bool is_localhost(const char *pattern, const uint8_t address[16])
{
    static const uint8_t own[2][16] = {{[10] = 0xff, 0xff, 127, 0, 0, 1}, {[15] = 1}};
    return (strcmp(pattern, "localhost") == 0 || name_fits("*.localhost", span_of(pattern))) &&
           (memcmp(address, own[0], sizeof *own) == 0 || memcmp(address, own[1], sizeof *own) == 0);
}

bool names_lead_to(const char *pattern, const uint8_t address[16], enum name_proof proof)
{
    const struct answer *latest = NULL;
    uint64_t rival_order = 0;
    for (const struct answer *answer = name_answers; answer < name_answers + answer_count;
         answer++) {
        if (memcmp(answer->address, address, sizeof answer->address) != 0)
            continue;
        if (!name_fits(pattern, span_of(answer->name)))
            rival_order = max_u64(rival_order, answer->order);
        else if (proof == NAME_WAS_GIVEN || answer->given_ns == NEVER_NS)
            return true;
        else if (!latest || answer->order > latest->order)
            latest = answer;
    }
    return is_localhost(pattern, address) ||
           (latest && clock_ns() - latest->given_ns < NAME_TRUST_NS &&
            (proof != NAME_IS_LATEST || latest->order > rival_order));
}

static bool is_name(const char *name)
{
    return name != NULL && strchr(name, ':') == NULL && name[strspn(name, "0123456789.")] != '\0';
}

void names_in_addrinfo(const char *name, const struct addrinfo *found, name_listener *listener)
{
    struct endpoint latest = {0};
    for (struct endpoint peer; found && is_name(name); found = found->ai_next) {
        // An address comes once for each type of socket.
        if (endpoint_from_sockaddr(&peer, found->ai_addr, found->ai_addrlen, TRANSPORT_TCP) &&
            memcmp(&peer, &latest, sizeof peer) != 0) {
            listener(name, peer.address);
            latest = peer;
        }
    }
}

void names_in_hostent(const char *name, const struct hostent *found, name_listener *listener)
{
    if (!found || !is_name(name) || (found->h_length != 4 && found->h_length != 16))
        return;
    for (char **each = found->h_addr_list; *each; each++) {
        uint8_t address[16] = {[10] = 0xff, 0xff};
        memcpy(address + sizeof address - found->h_length, *each, (size_t)found->h_length);
        listener(name, address);
    }
}
