#include "cli/launcher/rule_summary.h"

#include "core/base/json.h"

enum count {
    COUNT_BYTES, // one for each direction
    COUNT_CONNECTIONS = DIRECTIONS,
    COUNT_FAILED_CONNECTS,
    COUNT_FAULTS,
    COUNTS,
};

static const char *const keys[COUNTS] = {"up_bytes", "down_bytes", "connections", "failed_connects",
                                         "faults"};

struct row {
    const char *match; // NULL for the peers under no rule
    bool has_tally;    // only a relay with a slow network counts more than bytes
    uint64_t count[COUNTS];
};

// By a rule's number and 1.
static uint64_t at_start[RULE_SUMMARY_POOLS][RULE_NUMBERS_MAX + 1][COUNTS];

static bool book_at(const struct job *job, unsigned place, struct rule_book *book)
{
    const struct membership *membership = place == 0 ? job->memberships.own : job->membership;
    if (membership == NULL || membership->pool_state == NULL ||
        (place != 0 && membership == job->memberships.own))
        return false;
    *book = (struct rule_book){membership->policy, membership->pool_state};
    return book_size(*book) > 0 || pool_has(book->pool_state, FEATURE_LINK);
}

static struct row read_row(struct rule_book book, int number)
{
    const struct rule_tally *tally = book_tally(book, number);
    struct row row = {.has_tally = tally != NULL && pool_has(book.pool_state, FEATURE_LINK)};
    if (row.has_tally) {
        row.count[COUNT_CONNECTIONS] = atomic_load(&tally->connections);
        row.count[COUNT_FAILED_CONNECTS] = atomic_load(&tally->failed_connects);
        row.count[COUNT_FAULTS] = atomic_load(&tally->faults);
    }
    for (int direction = UP; direction < DIRECTIONS; direction++)
        row.count[COUNT_BYTES + direction] =
            (row.has_tally ? atomic_load(&tally->bytes[direction]) : 0) +
            (number >= 0 ? atomic_load(&book_sources(book, (size_t)number)[direction].bytes) : 0);
    return row;
}

void rule_summary_start(const struct job *job)
{
    struct rule_book book;
    for (unsigned place = 0; place < RULE_SUMMARY_POOLS; place++) {
        if (!book_at(job, place, &book))
            continue;
        for (int number = POLICY_NO_RULE; number < (int)book_size(book); number++) {
            struct row row = read_row(book, number);
            for (int i = 0; i < COUNTS; i++)
                at_start[place][number + 1][i] = row.count[i];
        }
    }
}

typedef void row_writer(const struct row *row, struct text *text);

static void write_row(struct rule_book book, int number, const uint64_t before[COUNTS],
                      row_writer *writer, struct text *text)
{
    char buffer[MATCH_TEXT_MAX];
    struct text match = text_in(buffer, sizeof buffer);
    struct row row = read_row(book, number);
    struct rule rule;
    if (number < 0 ? !row.has_tally : book_read(book, (size_t)number, &rule) == RULE_ABSENT)
        return;
    if (number >= 0) {
        match_describe(&rule.match, &match);
        row.match = buffer;
    }
    for (int i = 0; i < COUNTS; i++)
        row.count[i] -= min_u64(before[i], row.count[i]);
    writer(&row, text);
}

static void write_rows(const struct job *job, row_writer *writer, struct text *text)
{
    struct rule_book book;
    for (unsigned place = 0; place < RULE_SUMMARY_POOLS; place++) {
        if (!book_at(job, place, &book))
            continue;
        for (int number = 0; number < (int)book_size(book); number++)
            write_row(book, number, at_start[place][number + 1], writer, text);
        write_row(book, POLICY_NO_RULE, at_start[place][0], writer, text);
    }
}

// As the relay chooses it. False if none was given, and no socket has needed one.
static bool find_seed(const struct memberships *memberships, uint64_t *seed)
{
    *seed = 0;
    for (unsigned i = memberships->count; i > 0; i--) {
        const struct pool_state *pool_state = memberships->entries[i - 1].pool_state;
        if (pool_state == NULL)
            continue;
        struct network network = network_state_read(&pool_state->network);
        if (network.has_seed) {
            *seed = network.seed;
            return true;
        }
        *seed = *seed != 0 ? *seed : atomic_load(&pool_state->live_rules.drawn_seed);
    }
    return *seed != 0;
}

static void add_json_row(const struct row *row, struct text *text)
{
    json_open(text, NULL, '{');
    json_string_or_null(text, "match", row->match);
    for (int i = 0; i < COUNTS; i++)
        json_number_or_null(text, keys[i], row->count[i],
                            i >= COUNT_CONNECTIONS && !row->has_tally);
    json_close(text, '}');
}

void rule_summary_add_json(const struct job *job, struct text *text)
{
    struct rule_book book;
    uint64_t seed;
    if (!book_at(job, 0, &book) && !book_at(job, 1, &book))
        return;
    bool has_seed = find_seed(&job->memberships, &seed);
    json_number_or_null(text, "seed", seed, !has_seed);
    json_open(text, "rules", '[');
    write_rows(job, add_json_row, text);
    json_close(text, ']');
}

static void add_readable_row(const struct row *row, struct text *text)
{
    static const char *const words[COUNTS] = {": up ", ", down ", ", connections ",
                                              ", failed connects ", ", faults "};
    uint64_t any = 0;
    for (int i = 0; i < COUNTS; i++)
        any |= row->count[i];
    if (row->match == NULL && any == 0)
        return;
    text_add(text, row->match != NULL ? "; rule " : "; under no rule");
    text_add(text, row->match != NULL ? row->match : "");
    for (int i = 0; i < (row->has_tally ? COUNTS : COUNT_CONNECTIONS); i++) {
        text_add(text, words[i]);
        (i < COUNT_CONNECTIONS ? text_add_size : text_add_number)(text, row->count[i]);
    }
}

void rule_summary_add_readable(const struct job *job, struct text *text)
{
    uint64_t seed;
    write_rows(job, add_readable_row, text);
    if (find_seed(&job->memberships, &seed)) {
        text_add(text, "; seed ");
        text_add_number(text, seed);
    }
}
