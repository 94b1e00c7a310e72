// libc's localtime_r is the reference.
#include "core/policy/zone.h"
#include "core/os/zone_load.h"
#include "core/policy/calendar.h"
#include "test/support/check.h"

#include <errno.h>
#include <ftw.h>
#include <time.h>

#define ZONE_DIRECTORY "/usr/share/zoneinfo"
#define YEAR_2024_S INT64_C(1704067200)
#define YEAR_S (365 * DAY_S)

static struct zone zone;
static int zones_compared;

static int64_t libc_offset_s(int64_t utc_s)
{
    struct tm local;
    time_t time = (time_t)utc_s;
    CHECK(localtime_r(&time, &local) != NULL);
    return local.tm_gmtoff;
}

static void compare_at(const char *tz, int64_t utc_s)
{
    check_case("TZ=%s at %lld", tz, (long long)utc_s);
    CHECK_EQ(zone_local_s(&zone, utc_s) - utc_s, libc_offset_s(utc_s));
}

// Every so many days, and on both sides of the very second of each change between them.
static void compare_years(const char *tz, int64_t from_s, int years)
{
    const int64_t step_s = 29 * DAY_S;
    setenv("TZ", tz, 1);
    tzset();
    zone_load(&zone, tz, NULL, from_s);
    for (int64_t at_s = from_s; at_s < from_s + years * YEAR_S; at_s += step_s) {
        int64_t before_s = at_s;
        int64_t after_s = at_s + step_s;
        while (after_s - before_s > 1 && libc_offset_s(before_s) != libc_offset_s(after_s)) {
            int64_t middle_s = before_s + (after_s - before_s) / 2;
            *(libc_offset_s(middle_s) == libc_offset_s(before_s) ? &before_s : &after_s) = middle_s;
        }
        compare_at(tz, before_s);
        compare_at(tz, after_s);
    }
}

static int compare_zone_file(const char *path, const struct stat *status, int type, struct FTW *at)
{
    (void)status;
    bool is_zone = type == FTW_F && strchr(path + at->base, '.') == NULL &&
                   strstr(path, "/right/") == NULL && strstr(path, "leapseconds") == NULL;
    if (is_zone) {
        const char *name = path + sizeof ZONE_DIRECTORY;
        compare_years(name, YEAR_2024_S, 3);
        if (sizeof(time_t) == 8)
            compare_years(name, YEAR_2024_S + 13 * YEAR_S, 3); // where the files' tables end
        zones_compared++;
    }
    return 0;
}

TEST(every_installed_zone_changes_its_clocks_at_the_second_that_libc_does)
{
    if (access(ZONE_DIRECTORY "/Europe/Berlin", R_OK) != 0)
        check_skip("tzdata is not installed");
    CHECK_EQ(nftw(ZONE_DIRECTORY, compare_zone_file, 8, FTW_PHYS), 0);
    CHECK_GT(zones_compared, 300);
    compare_years(":Europe/Berlin", 0, 30);
    compare_years("Africa/Casablanca", YEAR_2024_S, 13);
    compare_years(ZONE_DIRECTORY "/Australia/Lord_Howe", YEAR_2024_S, 1);
}

TEST(posix_strings_agree_with_libc)
{
    static const char *const strings[] = {
        "",
        "UTC0",
        "IST-5:30",
        "ABC+11:22:33",
        "<+0545>-5:45",
        "CET-1CEST,M3.5.0,M10.5.0/3",
        "AEST-10AEDT,M10.1.0,M4.1.0/3",
        "IST-1GMT0,M10.5.0,M3.5.0/1",
        "<-02>2<-01>,M3.5.0/-1,M10.5.0/0",
        "EET-2EEST,M3.4.4/50,M10.4.4/50",
        "AAA3BBB,J60/0,J300/1:30",
        "AAA3BBB1,59,299",
        "AAA3BBB,M2.5.4,M12.5.1",
    };
    for (size_t i = 0; i < sizeof strings / sizeof *strings; i++)
        compare_years(strings[i], YEAR_2024_S, 9);
}

TEST(summer_time_can_last_all_year)
{
    zone_load(&zone, "EST5EDT,0/0,J365/25", NULL, 0);
    for (int64_t at_s = YEAR_2024_S - DAY_S; at_s < YEAR_2024_S + 2 * YEAR_S; at_s += HOUR_S)
        CHECK_EQ(zone_local_s(&zone, at_s), at_s - 4 * HOUR_S);
}

TEST(an_unknown_zone_is_utc)
{
    CHECK(zone_load(&zone, "UTC", "/nonexistent", 0));
    errno = EAGAIN;
    CHECK(!zone_load(&zone, "Mars/Olympus", NULL, 0));
    CHECK_EQ(errno, EAGAIN);
    CHECK_EQ(zone_local_s(&zone, YEAR_2024_S), YEAR_2024_S);
}

TEST(a_file_that_is_cut_short_is_refused)
{
    static char file[1 << 16];
    FILE *stream = fopen(ZONE_DIRECTORY "/Europe/Berlin", "rb");
    if (stream == NULL)
        check_skip("tzdata is not installed");
    size_t length = fread(file, 1, sizeof file, stream);
    fclose(stream);
    CHECK(zone_parse_file(&zone, (struct span){file, length}, YEAR_2024_S));
    size_t footer_length = sizeof "\nCET-1CEST,M3.5.0,M10.5.0/3\n" - 1;
    for (size_t cut = 0; cut < length - footer_length; cut++) {
        CHECK(!zone_parse_file(&zone, (struct span){file, cut}, YEAR_2024_S));
        CHECK_EQ(zone_local_s(&zone, YEAR_2024_S), YEAR_2024_S);
    }
}
