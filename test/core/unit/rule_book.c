// Rules with conditions, rules that change in mid-run, and host names, on a fake clock.
#include "core/network/dns.h"
#include "test/core/unit/throttle_fixture.h"

#define MS NS_PER_MS

static struct rule rule_of(const char *typed)
{
    struct rule rule;
    CHECK(rules_parse(span_of(typed), &(struct rules){.entries = &rule}, TEXT_UNHEARD));
    return rule;
}

static struct match match_of(const char *typed)
{
    struct match match;
    CHECK(match_parse(span_of(typed), &match, TEXT_UNHEARD));
    return match;
}

static bool set(struct rule_book book, const char *typed)
{
    struct rule rule = rule_of(typed);
    return book_set(book, &rule.match, &rule.treatment, clock_ns);
}

static void unset(struct rule_book book, const char *typed)
{
    struct match match = match_of(typed);
    CHECK(book_unset(book, &match, clock_ns));
}

static int look_up(struct rule_book book, const char *peer)
{
    struct endpoint endpoint = endpoint_of(peer);
    return book_look_up(book, &endpoint);
}

static int64_t latency_to(struct rule_book book, const char *peer)
{
    return book_network(book, look_up(book, peer)).conditions.latency_ns;
}

#define BOOK(...) pool_view_book(private_throttle(SETTINGS(__VA_ARGS__))->pools)

TEST(a_rule_reads_the_same_however_it_is_spaced_or_ordered)
{
    static const char *const spellings[] = {":1 network=3g up=8kbit latency=5ms",
                                            " :1  LATENCY = 5 ms, up = 8 kbit, network='3g' ",
                                            ":1 --up=1000 --latency=0.005s --network=3g"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct treatment treatment = rule_of(spellings[i]).treatment;
        check_case("%s", spellings[i]);
        CHECK(treatment.rate[UP] == 1000 && treatment.rate[DOWN] == 62500);
        CHECK_EQ(treatment.network.conditions.latency_ns, 5 * MS);
    }
}

TEST(what_a_rule_does_not_name_comes_from_the_job)
{
    struct throttle *throttle =
        private_throttle(SETTINGS("RATE=100000", "LOSS=1%", "RULES=:1 latency=5ms up=30000"));
    struct conditions conditions = book_network(pool_view_book(throttle->pools), 0).conditions;
    CHECK(conditions.latency_ns == 5 * MS && conditions.loss_billionths[UP] == LOSS_TOTAL / 100);
    struct test_socket *up = open_socket(throttle, UP, "10.0.0.1:1");
    struct test_socket *down = open_socket(throttle, DOWN, "10.0.0.1:1");
    open_socket(throttle, DOWN, "10.0.0.1:2");
    measure();
    CHECK_RATE(up->rate, 30000);
    CHECK_RATE(down->rate, 50000);
}

TEST(a_changed_rule_keeps_its_place_and_a_new_one_goes_first)
{
    struct rule_book book = BOOK("RULES=10.0.0.1 latency=1ms; :443 latency=2ms jitter=1ms");
    CHECK(set(book, ":443 latency=3ms"));
    CHECK_EQ(latency_to(book, "10.0.0.1:443"), 1 * MS);
    CHECK_EQ(latency_to(book, "10.0.0.2:443"), 3 * MS);
    CHECK_EQ(book_network(book, 1).conditions.jitter_ns, 1 * MS);
    CHECK(set(book, "lan latency=4ms") && set(book, "tcp:443 latency=5ms"));
    CHECK_EQ(latency_to(book, "10.0.0.1:443"), 5 * MS);
    unset(book, "tcp:443");
    CHECK_EQ(latency_to(book, "10.0.0.1:443"), 4 * MS);
    unset(book, "lan");
    unset(book, "10.0.0.1");
    CHECK_EQ(latency_to(book, "10.0.0.1:443"), 3 * MS);
    CHECK_EQ(look_up(book, "10.0.0.1:80"), POLICY_NO_RULE);
}

TEST(an_open_socket_follows_a_new_rule_which_replaces_its_limit_as_a_client)
{
    struct throttle *throttle = private_throttle(SETTINGS("PER_CLIENT=10000"));
    struct test_socket *socket = open_socket(throttle, DOWN, "10.0.0.9:1");
    struct flow up;
    flow_init(&up, &socket->route->chain[UP], UP);
    socket->role = PEER_IS_CLIENT;
    aim(socket, "10.0.0.1:80");
    CHECK_RATE(measure(), 10000);
    CHECK(set(pool_view_book(throttle->pools), "10.0.0.1=80000") && route_is_stale(socket->route));
    socket->route = route_renew(socket->route, &up, &socket->flow);
    CHECK_RATE(measure(), 80000);
}

TEST(slots_run_out_only_while_their_rules_are_in_force)
{
    struct rule_book book = BOOK("RATE=1M");
    char rule[32];
    for (int port = 1; port <= LIVE_RULES_MAX; port++) {
        snprintf(rule, sizeof rule, ":%d latency=%dms", port, port);
        CHECK(set(book, rule));
    }
    CHECK(!set(book, ":99=1k") && set(book, ":7 loss=1%"));
    unset(book, ":7");
    CHECK(set(book, ":99=1k"));
    CHECK(look_up(book, "10.0.0.1:7") == POLICY_NO_RULE && latency_to(book, "10.0.0.1:99") == 0);
    CHECK_EQ(latency_to(book, "10.0.0.1:8"), 8 * MS);
}

TEST(live_rules_are_safe_whatever_they_hold)
{
    struct rule_book book = BOOK("RULES=:1=1k");
    struct prng prng = prng_seeded(1);
    pool_require(book.pool_state, FEATURE_RULES);
    for (int round = 0; round < 200; round++) {
        struct rule rule;
        for (size_t i = 0; i < sizeof book.pool_state->live_rules; i++)
            ((uint8_t *)&book.pool_state->live_rules)[i] =
                (uint8_t)prng_below(&prng, round % 2 ? 256 : 7);
        CHECK_LT(look_up(book, "10.0.0.1:1"), (int)book_size(book));
        for (size_t number = 0; number < book_size(book); number++) {
            if (book_read(book, number, &rule) == RULE_ABSENT)
                continue;
            match_describe(&rule.match, TEXT_UNHEARD);
            treatment_describe(&rule.treatment, TEXT_UNHEARD);
        }
    }
}

TEST(only_excepts_every_other_peer)
{
    struct rule_book book = BOOK("ONLY=:5432, lan", "EXCEPT=10.0.0.1", "RULES=udp=1k");
    CHECK_EQ(look_up(book, "192.0.2.1:5432"), POLICY_NO_RULE);
    CHECK_EQ(look_up(book, "udp:10.0.0.2:1"), 0);
    CHECK_EQ(look_up(book, "udp:192.0.2.1:1"), POLICY_EXEMPT);
    CHECK_EQ(look_up(book, "10.0.0.1:5432"), POLICY_EXEMPT);
}

static void give(const char *name, const uint8_t address[16])
{
    names_note(span_of(name), address, read_clock_ns);
}

TEST(an_exception_by_name_grows_old_and_a_rule_does_not)
{
    struct rule_book book = BOOK("EXCEPT=free.example", "RULES=*.slow.example=1k");
    CHECK(!book_name_has_matched(book, "free.example"));
    give("Free.Example.", endpoint_of("192.0.2.1").address);
    give("a.b.slow.example", endpoint_of("192.0.2.2").address);
    give("notslow.example", endpoint_of("192.0.2.3").address);
    CHECK(look_up(book, "192.0.2.1:1") == POLICY_EXEMPT &&
          book_name_has_matched(book, "free.example"));
    CHECK_EQ(look_up(book, "192.0.2.3:1"), POLICY_NO_RULE);
    clock_ns += NAME_TRUST_NS;
    CHECK_EQ(look_up(book, "192.0.2.1:1"), POLICY_NO_RULE);
    CHECK_EQ(look_up(book, "192.0.2.2:1"), 0);
}

TEST(an_answer_counts_for_the_name_that_was_asked_and_only_if_it_is_whole)
{
    static const uint8_t answer[] = "id\x81\x80\0\1\0\2\0\0\0\0\3pay\4test\0\0\1\0\1"
                                    "\xc0\x0c\0\5\0\1\0\0\0\x3c\0\3\1x\0"
                                    "\1x\0\0\1\0\1\0\0\0\x3c\0\4\xc0\0\2\x09";
    struct rule_book book = BOOK("RULES=pay.test=1k");
    for (size_t size = 0; size < sizeof answer; size++) {
        CHECK_EQ(look_up(book, "192.0.2.9:1"), POLICY_NO_RULE);
        dns_read_answer(answer, size, give);
    }
    CHECK_EQ(look_up(book, "192.0.2.9:1"), 0);
}
