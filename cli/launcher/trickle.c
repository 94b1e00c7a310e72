// Under the name trickle, the launcher turns trickle's command line into its own.
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/launcher/launcher.h"
#include "cli/sys/clock.h"
#include "core/base/file_name.h"
#include "core/membership/membership_cap.h"
#include "core/os/settings_load.h"

#define DAEMON_SOCKET "/tmp/.trickled.sock"
#define DAEMON_POOL "trickled"
#define LETTERS "+:hsvVd:u:w:t:l:L:n:P:"
#define WORDS_ADDED 18

struct request {
    const char *rate[DIRECTIONS];
    const char *latency;
    const char *socket;
    bool is_standalone;
    int verbosity;
};

static _Noreturn void print_usage(void)
{
    puts("Usage: trickle [-hsvV] [-d RATE] [-u RATE] [-L MS] [-n PATH] COMMAND [ARG...]\n"
         "This is bwthrottle, taking the command line of trickle.\n"
         "\n"
         "  -d RATE    limit what is received, in KiB/s\n"
         "  -u RATE    limit what is sent, in KiB/s\n"
         "  -L MS      add this many milliseconds to each round trip\n"
         "  -s         keep out of the pool " DAEMON_POOL ", which stands for the daemon\n"
         "  -n PATH    join the pool that is named like this socket instead\n"
         "  -v         say what happens; twice for more\n"
         "  -V         print the version\n"
         "\n"
         "-w, -t, -l and -P are accepted and change nothing. See bwthrottle(1).");
    finish_output();
}

// A number alone gets trickle's unit.
static const char *with_unit(const char *typed, const char *unit)
{
    struct span value = span_clean(span_of(typed));
    bool is_bare = value.length > 0 && !ascii_is_letter(value.data[value.length - 1]);
    return formatted("%.*s%s", (int)value.length, value.data, is_bare ? unit : "");
}

static const char *checked(int letter, const char *typed, const char *unit)
{
    char reason[LOG_LINE_MAX];
    struct text why = text_in(reason, sizeof reason);
    const char *value = with_unit(typed, unit);
    uint64_t parsed;
    if (!(*unit == 'k' ? parse_rate(span_of(value), RATE_PLAIN, &parsed, &why)
                       : parse_duration(span_of(value), &parsed, &why)))
        fail("trickle -%c %s: %s", letter, quoted(typed), reason);
    return value;
}

static void take_option(struct request *request, int letter, const char *word)
{
    const char typed[] = {'-', (char)optopt, '\0'};
    switch (letter) {
    case 'd':
    case 'u':
        request->rate[letter == 'u' ? UP : DOWN] = checked(letter, optarg, "k");
        break;
    case 'L':
        request->latency = checked(letter, optarg, "ms");
        break;
    case 'w':
    case 'l':
    case 't':
        checked(letter, optarg, letter == 't' ? "s" : "k");
        break;
    case 'n':
        request->socket = optarg;
        break;
    case 's':
        request->is_standalone = true;
        break;
    case 'v':
        request->verbosity++;
        break;
    case 'P':
        break;
    case 'V':
        puts("trickle: bwthrottle " BWTHROTTLE_VERSION);
        finish_output();
    case 'h':
        print_usage();
    case ':':
        fail("trickle %s needs a value", typed);
    default:
        fail("trickle has no flag %s; see trickle -h", quoted(optopt != 0 ? typed : word));
    }
}

static bool is_stored(const char *name)
{
    static struct settings *settings;
    settings = zeroed_once(settings, sizeof *settings);
    struct raw_settings raw = {.home = getenv("HOME")};
    struct store store;
    raw.variable[SETTING_STATE_DIR] = getenv(setting_table[SETTING_STATE_DIR].variable);
    return settings_load(settings, &raw, TEXT_UNHEARD) &&
           store_find(&store, name, settings->state_dir, raw.home) == 0 &&
           (store_may_have(&store, KEPT_SUFFIX) || cap_may_be_stored(&store, 0));
}

// "/tmp/.trickled.sock" gives "trickled". NULL if that pool is neither running nor stored.
static const char *pool_for(const char *socket)
{
    static char name[POOL_NAME_MAX + 1];
    struct span base = span_of(file_name(socket));
    span_take_prefix(&base, ".");
    span_take_suffix(&base, ".sock");
    struct shared_home home;
    struct shared_pool pool;
    shared_home_find(&home, environ, clock_now_ns);
    enum shared_result result = parse_pool_name(base, name, TEXT_UNHEARD)
                                    ? shared_open(&pool, &home, name, TEXT_UNHEARD)
                                    : SHARED_MISSING;
    if (result == SHARED_FOUND)
        shared_close(&pool);
    else if (result == SHARED_MISSING && name[0] != '\0' && is_stored(name))
        result = SHARED_FOUND;
    if (result == SHARED_MISSING &&
        (access(socket, F_OK) == 0 || strcmp(socket, DAEMON_SOCKET) != 0))
        complain("trickled at %s is not asked, so its limit does not apply; for a shared one, run "
                 "bwthrottlectl set %s --rate RATE",
                 quoted(socket), name[0] != '\0' ? name : DAEMON_POOL);
    else if (result == SHARED_MISSING)
        complain("there is no pool " DAEMON_POOL
                 " to join, so the command works independently; add "
                 "-s, or make one with bwthrottlectl set " DAEMON_POOL " --rate RATE");
    return result != SHARED_MISSING ? name : NULL;
}

static const char **add_flag(const char **word, const char *flag, const char *value)
{
    if (value != NULL) {
        *word++ = flag;
        *word++ = value;
    }
    return word;
}

char **trickle_translate(int argc, char **argv)
{
    struct request request = {.socket = DAEMON_SOCKET};
    static const struct option usual[] = {{"help", 0, NULL, 'h'}, {"version", 0, NULL, 'V'}, {0}};
    for (int letter; (letter = getopt_long(argc, argv, LETTERS, usual, NULL)) != -1;)
        take_option(&request, letter, argv[optind - 1]);
    if (optind == argc)
        fail("no command is given; try trickle -s -d 200 COMMAND, or trickle -h");
    const char **words = zeroed_once(NULL, ((size_t)argc + WORDS_ADDED) * sizeof *words);
    const char **word = words;
    const char *pool = request.is_standalone ? NULL : pool_for(request.socket);
    *word++ = argv[0];
    word = add_flag(word, "--pool", pool);
    word = add_flag(word, "--up", request.rate[UP]);
    word = add_flag(word, "--down", request.rate[DOWN]);
    word = add_flag(word, "--latency", request.latency);
    word = add_flag(word, "--log",
                    request.verbosity > 1 ? "debug"
                    : request.verbosity   ? "info"
                                          : NULL);
    *word++ = "--";
    memcpy(word, argv + optind, (size_t)(argc - optind) * sizeof *word);
    return (char **)words;
}
