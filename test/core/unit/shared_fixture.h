// A directory of pools on a fake clock.
#ifndef TEST_UNIT_SHARED_FIXTURE_H
#define TEST_UNIT_SHARED_FIXTURE_H

#include <dirent.h>
#include <ftw.h>

#include "core/os/settings_load.h"
#include "core/shared/shared.h"
#include "test/support/check.h"

static struct shared_home home;
static int64_t clock_ns = 1000 * NS_PER_S;
static struct settings settings;
static char reason[LOG_LINE_MAX];

static inline int64_t fake_now_ns(void)
{
    return clock_ns;
}

static inline int remove_one(const char *path, const struct stat *status, int type, struct FTW *at)
{
    (void)status;
    (void)type;
    (void)at;
    return remove(path);
}

static inline void remove_home(void)
{
    nftw(home.directory, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static inline void make_home(void)
{
    char variable[] = SHARED_DIRECTORY_VARIABLE "=/tmp/bwthrottle-test.XXXXXX";
    CHECK(mkdtemp(strchr(variable, '=') + 1) != NULL);
    shared_home_find(&home, (char *[]){variable, NULL}, fake_now_ns);
    atexit(remove_home);
}

static inline struct text *fresh_why(void)
{
    static struct text why;
    why = text_in(reason, sizeof reason);
    return &why;
}

static inline const struct settings *limits_of(struct raw_settings raw)
{
    CHECK(settings_load(&settings, &raw, fresh_why()));
    return &settings;
}

#define LIMITS(...) limits_of((struct raw_settings){.variable = {__VA_ARGS__}})

static inline enum shared_result join_as(struct shared_pool *pool, struct shared_joiner joiner)
{
    joiner.program = "tester";
    return shared_join(pool, &home, "job", &joiner, fresh_why());
}

static inline enum shared_result join_at(struct shared_pool *pool, const char *rate)
{
    return join_as(pool, (struct shared_joiner){.settings = LIMITS([SETTING_RATE] = rate)});
}

static inline uint64_t rate_of(const struct shared_pool *pool)
{
    return rate_source_pace(&pool->page->pool_state.main[DOWN]).rate;
}

static inline int files_in_home(void)
{
    int count = 0;
    DIR *directory = opendir(home.directory);
    if (directory == NULL)
        abort();
    for (struct dirent *entry; (entry = readdir(directory)) != NULL;)
        count += entry->d_name[0] != '.';
    closedir(directory);
    return count;
}

static inline void count_pool(const char *name, void *count)
{
    (void)name;
    ++*(int *)count;
}

static inline int pools_listed(void)
{
    int count = 0;
    shared_list(&home, count_pool, &count);
    return count;
}

static inline size_t member_count(const struct shared_pool *pool)
{
    static struct shared_member members[SHARED_SLOTS];
    return shared_members(pool, members);
}

#endif
