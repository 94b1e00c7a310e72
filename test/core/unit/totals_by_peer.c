// A pool's totals by peer.
#include <arpa/inet.h>
#include <string.h>

#include "core/base/text.h"
#include "core/policy/endpoint.h"
#include "core/tokens/peer_totals.h"
#include "test/support/check.h"

static struct peer_totals totals;
static struct peer_sum list[PEER_TOTALS];

static void download(uint32_t peer, uint32_t job, uint64_t bytes)
{
    uint8_t address[16] = {[10] = 0xff, 0xff};
    memcpy(address + 12, &peer, sizeof peer);
    peer_totals_claim(&totals, address, job);
    peer_totals_add(&totals, peer_tag_of(address), job, DOWN, bytes);
}

static uint32_t peer_of(const struct peer_sum *sum)
{
    uint32_t peer;
    memcpy(&peer, sum->address + 12, sizeof peer);
    return peer;
}

TEST(peers_are_listed_by_traffic_and_jobs_apart)
{
    memset(&totals, 0, sizeof totals);
    download(1, WHOLE_POOL, 10);
    download(2, WHOLE_POOL, 30);
    download(1, WHOLE_POOL, 5);
    download(3, WHOLE_POOL, 0);
    download(1, 1025, 7);
    CHECK_EQ(peer_totals_list(&totals, WHOLE_POOL, list), 2);
    CHECK_EQ(peer_of(&list[0]), 2);
    CHECK_EQ(list[1].bytes[DOWN], 15);
    CHECK_EQ(peer_totals_list(&totals, 1025, list), 1);
    CHECK_EQ(list[0].bytes[DOWN], 7);
}

TEST(two_hundred_peers_all_keep_their_place)
{
    memset(&totals, 0, sizeof totals);
    for (uint32_t peer = 1; peer <= 200; peer++)
        download(peer, WHOLE_POOL, peer);
    CHECK_EQ(peer_totals_list(&totals, WHOLE_POOL, list), 200);
}

TEST(the_busiest_outlast_a_flood_of_strangers_and_none_gets_bytes_that_are_not_its_own)
{
    memset(&totals, 0, sizeof totals);
    for (uint32_t peer = 1000; peer < 101000; peer++) {
        download(peer, WHOLE_POOL, 100);
        if (peer >= 50000 && peer % 100 == 0) // a latecomer, in small pieces
            download(7, WHOLE_POOL, 1000);
    }
    size_t count = peer_totals_list(&totals, WHOLE_POOL, list);
    CHECK_EQ(count, PEER_TOTALS);
    CHECK_EQ(peer_of(&list[0]), 7);
    CHECK_EQ(list[0].bytes[DOWN], 510000);
    for (size_t i = 1; i < count; i++)
        CHECK_EQ(list[i].bytes[DOWN], 100);
}

TEST(damage_lists_nobody_and_leaves_room)
{
    memset(&totals, 0xff, sizeof totals);
    CHECK_EQ(peer_totals_list(&totals, UINT32_MAX, list), 0);
    download(1, WHOLE_POOL, 10);
    CHECK_EQ(peer_totals_list(&totals, WHOLE_POOL, list), 1);
    CHECK_EQ(list[0].bytes[DOWN], 10);
}

static const char *client_of(const char *typed)
{
    static char buffer[64];
    uint8_t address[16];
    uint8_t client[16];
    struct text text = text_in(buffer, sizeof buffer);
    inet_pton(AF_INET6, typed, address);
    address_of_client(address, client);
    client_describe(client, &text);
    return buffer;
}

TEST(an_ipv6_client_is_its_prefix_unless_strangers_share_that)
{
    CHECK_STR(client_of("2001:db8:1:2:3:4:5:6"), "2001:db8:1:2::/64");
    CHECK_STR(client_of("fd00::9"), "fd00::/64");
    CHECK_STR(client_of("::1"), "::1");
    CHECK_STR(client_of("fe80::9"), "fe80::9");
    CHECK_STR(client_of("::ffff:192.0.2.1"), "192.0.2.1");
    CHECK_STR(client_of("64:ff9b::c000:201"), "64:ff9b::c000:201");
}
