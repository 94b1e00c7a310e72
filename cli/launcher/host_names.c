#include "cli/launcher/host_names.h"

#include <netdb.h>
#include <search.h>
#include <string.h>

#include "core/throttle/rule_book.h"

// Of the latest lookup.
static struct endpoint first_answer;
static struct text *answers;

static void note_answer(const char *name, const uint8_t address[16])
{
    names_note(span_of(name), address, NULL);
    if (first_answer.transport == TRANSPORT_OTHER)
        memcpy(first_answer.address, address, sizeof first_answer.address);
    text_add(answers, first_answer.transport == TRANSPORT_OTHER ? "" : ", ");
    address_describe(address, answers);
    first_answer.transport = TRANSPORT_TCP;
}

// Adds its addresses, or why it has none.
static bool look_up(const char *name, struct text *text)
{
    struct addrinfo *found;
    int code = getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (code != 0) {
        text_add(text, "not found: ");
        return text_refuse(text, gai_strerror(code));
    }
    first_answer = (struct endpoint){0};
    answers = text;
    names_in_addrinfo(name, found, note_answer);
    answers = NULL;
    freeaddrinfo(found);
    return true;
}

bool host_names_parse_peer(const char *typed, struct endpoint *peer, struct text *why)
{
    struct span rest = span_clean(span_of(typed));
    bool is_udp = span_take_prefix(&rest, "udp:");
    struct match match;
    if (!match_parse(rest, &match, TEXT_UNHEARD) || match.kind != MATCH_NAME ||
        match.name[0] == '*')
        return parse_endpoint(span_of(typed), peer, why);
    if (!look_up(match.name, why))
        return false;
    *why = text_in(why->data, why->size);
    *peer = first_answer;
    peer->port = match.port_low;
    peer->transport = is_udp ? TRANSPORT_UDP : TRANSPORT_TCP;
    return true;
}

static int compare(const void *one, const void *other)
{
    return strcmp(one, other);
}

// Several entries may have the same name.
static bool is_new(const char *pattern)
{
    static void *seen;
    return tfind(pattern, &seen, compare) == NULL && tsearch(pattern, &seen, compare) != NULL;
}

static bool explain_name(const char *pattern, const void *context)
{
    struct text *text = *(struct text *const *)context;
    if (!is_new(pattern))
        return false;
    text_add(text, "name            ");
    text_add(text, pattern);
    text_add(text,
             pattern[0] == '*' ? " is whatever the command is told for such a name" : " is now ");
    if (pattern[0] != '*')
        look_up(pattern, text);
    text_add(text, "\n");
    return false;
}

void host_names_explain(const struct settings *settings, struct text *text)
{
    policy_find_name(&settings->policy, explain_name, &text);
}

// An exception from a profile is there for every command, and most never meet that host.
static bool should_match(const char *pattern, const void *context)
{
    const struct job *job = context;
    const struct exceptions *except = &job->settings.policy.except;
    for (size_t i = 0; i < except->count; i++)
        if (pattern == except->entries[i].name)
            return except->entries[i].is_only || job->options.raw.flag[SETTING_EXCEPT] != NULL;
    return true;
}

bool host_names_may_warn(const struct job *job)
{
    return log_enabled(LEVEL_WARN) && policy_find_name(&job->settings.policy, should_match, job);
}

static bool warn_if_unmatched(const char *pattern, const void *context)
{
    const struct job *job = context;
    const struct memberships *memberships = &job->memberships;
    for (unsigned i = 0; i < memberships->count; i++) {
        struct pool_state *pool_state = memberships->entries[i].pool_state;
        // Where a pool is out of reach, nothing is known.
        if (pool_state == NULL ||
            book_name_has_matched((struct rule_book){.pool_state = pool_state}, pattern))
            return false;
    }
    if (should_match(pattern, job) && is_new(pattern))
        say(LEVEL_WARN, "the host name %s never matched a peer; --explain shows what it stands for",
            pattern);
    return false;
}

void host_names_warn_unmatched(const struct job *job)
{
    policy_find_name(&job->settings.policy, warn_if_unmatched, job);
}
