// The host names that this process, or the job of this relay, has been given addresses for. Nothing
// here looks a name up. Its callers take turns.
#ifndef CORE_POLICY_NAMES_H
#define CORE_POLICY_NAMES_H

#include "core/base/limit.h"
#include "core/base/span.h"

// With the NUL. Of a longer name the end is kept, which a wildcard can still match.
#define HOST_NAME_SIZE 128

// Addresses beyond these push out the one that was given longest ago.
#define NAMES_MAX 1024

// How long after a lookup its answer may free a peer.
#define NAME_TRUST_NS (600 * NS_PER_S)

// With `now_ns` NULL the answer never grows old, as one from /etc/hosts.
void names_note(struct span name, const uint8_t address[16], int64_t (*now_ns)(void));

// Forgets those that never grow old.
void names_forget_lasting(void);

static inline bool name_may_have(char byte)
{
    return ascii_is_letter(byte) || ascii_is_digit(byte) || byte == '-' || byte == '_' ||
           byte == '.';
}

// `pattern` is a name in lower case, or "*." and the end of one.
bool name_fits(const char *pattern, struct span name);

// Each is stricter than the one before.
enum name_proof {
    NAME_WAS_GIVEN,
    NAME_IS_FRESH,
    NAME_IS_LATEST, // no other name has led to the address since
};

bool names_lead_to(const char *pattern, const uint8_t address[16], enum name_proof proof);

struct addrinfo;
struct hostent;
typedef void name_listener(const char *name, const uint8_t address[16]);

// Tell `listener` each address in an answer of the C library. A name that is a number is left out.
void names_in_addrinfo(const char *name, const struct addrinfo *found, name_listener *listener);
void names_in_hostent(const char *name, const struct hostent *found, name_listener *listener);

#endif
