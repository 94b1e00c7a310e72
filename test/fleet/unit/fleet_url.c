#include "cli/fleet/url.h"

#include "core/base/base.h"
#include "test/support/check.h"

static char reason[512];

// "user|password|server|database", or NULL.
static const char *parsed(const char *typed, bool has_password)
{
    static char result[4096];
    static struct url url;
    struct text why = text_in(reason, sizeof reason);
    struct text text = text_in(result, sizeof result);
    check_case("%s", typed);
    if (!url_parse(span_of(typed), has_password, &url, &why))
        return NULL;
    text_add_bytes(&text, url.user.bytes, url.user.length);
    text_add(&text, "|");
    text_add_bytes(&text, url.password.bytes, url.password.length);
    text_add(&text, "|");
    url_describe(&url, &text);
    text_add(&text, "|");
    text_add_number(&text, url.database);
    return result;
}

TEST(a_url_gives_its_user_password_server_and_database)
{
    static const char *const cases[][2] = {
        {"redis://cache", "||cache:6379|0"},
        {"redis://cache:7000/", "||cache:7000|0"},
        {"valkey://10.0.0.5/3", "||10.0.0.5:6379|3"},
        {"redis://ann:pw@cache:1/15", "ann|pw|cache:1|15"},
        {"redis://:pw@cache?db=2", "|pw|cache:6379|2"},
        {"redis://a%3Ab:p%40%2f%25@cache", "a:b|p@/%|cache:6379|0"},
        {"redis://:p@s/s:#+=@cache", "|p@s/s:#+=|cache:6379|0"},
        {"redis://[2001:db8::1]:7000/1", "||[2001:db8::1]:7000|1"},
        {"redis://[::1]", "||[::1]:6379|0"},
        {"unix:///run/redis.sock", "||\"/run/redis.sock\"|0"},
        {"unix:/run/a@b.sock?db=4", "||\"/run/a@b.sock\"|4"},
        {"redis+unix://ann:pw@/run/r%20s?db=1", "ann|pw|\"/run/r s\"|1"},
        {"unix:///r?user=ann&password=p%26w", "ann|p&w|\"/r\"|0"},
        {"/run/redis.sock", "||\"/run/redis.sock\"|0"},
        {"cache:7000", "||cache:7000|0"},
        {" \"REDIS://cache/2\"\r\n", "||cache:6379|2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        CHECK_STR(parsed(cases[i][0], false), cases[i][1]);
}

TEST(a_lone_word_is_the_password_unless_there_is_another)
{
    CHECK_STR(parsed("redis://word@cache", false), "|word|cache:6379|0");
    CHECK_STR(parsed("redis://word@cache", true), "word||cache:6379|0");
}

TEST(a_bad_url_gets_its_reason_and_is_never_repeated)
{
    static const char *const cases[][2] = {
        {"", "empty"},
        {"http://:hunter2@cache", "unknown scheme"},
        {"redis:/:hunter2@cache", "unknown scheme"},
        {"rediss://:hunter2@cache", "TLS"},
        {"redis://:hunter2@", "host is missing"},
        {"redis://ann:hunter2", "port"},
        {"redis://cache:0", "port"},
        {"redis://cache:65536", "port"},
        {"redis://cache/hunter2", "database"},
        {"redis://cache/-1", "database"},
        {"redis://::1", "brackets"},
        {"redis://[::1", "IPv6"},
        {"redis://[::1]x", "IPv6"},
        {"redis://[hunter2]", "neither"},
        {"redis://hunter2 cache", "neither"},
        {"redis://:hunter2%@cache", "%25"},
        {"redis://:hunter2%4@cache", "%25"},
        {"redis://cache?password=x@hunter2", "%40"},
        {"redis://cache?hunter2=1", "only db"},
        {"unix://hunter2.sock", "absolute"},
        {"unix:///hunter2%00", "absolute"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CHECK(parsed(cases[i][0], false) == NULL);
        CHECK_CONTAINS(reason, cases[i][1]);
        CHECK(strstr(reason, "hunter2") == NULL);
    }
}

TEST(each_part_is_taken_up_to_its_limit_and_refused_past_it)
{
    static const struct {
        const char *before, *after;
        int most;
    } cases[] = {
        {"redis://", "", URL_HOST_MAX},
        {"redis://:", "@cache", URL_SECRET_MAX},
        {"/", "", URL_PATH_MAX - 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (int extra = 0; extra < 2; extra++) {
            char typed[2048];
            snprintf(typed, sizeof typed, "%s%0*d%s", cases[i].before, cases[i].most + extra, 0,
                     cases[i].after);
            CHECK_EQ(parsed(typed, false) == NULL, extra);
        }
    }
}
