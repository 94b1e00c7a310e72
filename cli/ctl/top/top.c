// The top command: its loop and its keys.
#include <curses.h>
#include <locale.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/ctl/base/commands.h"
#include "cli/ctl/edit/change.h"
#include "cli/ctl/model/kept.h"
#include "cli/ctl/model/target.h"
#include "cli/ctl/top/top_attach.h"
#include "cli/ctl/top/top_screen.h"
#include "cli/sys/clock.h"
#include "cli/traffic/traffic.h"
#include "core/settings/setting_value.h"

#define KEY_ESCAPE 27
#define KEY_DELETE 127
#define CONTROL(letter) ((letter)&0x1f)
#define ESCAPE_DELAY_MS 50

struct top {
    struct table table;
    struct top_screen screen;
    int key;            // in hand, or whose prompt is open
    struct row row;     // that it is for; rows may move while the user types
    bool peer_has_gone; // since the last key, so the selection has left its row by itself
    bool has_had_a_key;
    bool is_done;
};

// DIRECTIONS for both.
static enum direction direction_of(int key)
{
    return key == 'u' ? UP : key == 'd' ? DOWN : DIRECTIONS;
}

static void set_typed_rate(const struct top *top, const struct view *view, struct text *message)
{
    const char *typed = top->screen.input;
    struct change change = {0};
    if (!change_parse_rate(&change, direction_of(top->key), typed, message) ||
        !change_apply(view, &change, message))
        return;
    if (rate_is_small_and_bare(span_of(typed)))
        text_add(message, "that is in bytes per second; add k for KiB");
    else if (view->is_paused_by_hand)
        text_add(message, "the new limit applies once p resumes the pool");
}

static void attach_at_typed_rate(const struct top *top, struct text *message)
{
    struct change change = {0};
    if (!change_parse_rate(&change, direction_of(top->key), top->screen.input, message))
        return;
    if (rate_is_small_and_bare(span_of(top->screen.input)))
        text_add(message, "that is in bytes per second; add k for KiB, or B if you mean it");
    else
        top_attach(top->row.target, direction_of(top->key), top->screen.input, message);
}

static void scale(const struct view *view, bool upwards, struct text *message)
{
    struct change change = {0};
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        uint64_t rate = view->total[direction].rate;
        change.has_rate[direction] =
            rate != RATE_UNLIMITED && rate != RATE_PAUSED && !view->is_auto[direction];
        change.rate[direction] = upwards ? min_u64(rate * 2, RATE_MAX) : max_u64(rate / 2, 1);
    }
    if (change.has_rate[UP] || change.has_rate[DOWN])
        change_apply(view, &change, message);
    else if (view_has_auto(view))
        text_add(message, "the rate is auto; l sets a number");
    else
        text_add(message, "the pool has no rate yet; l sets one");
}

static void set_typed_weight(const struct top *top, const struct view *view, struct text *message)
{
    struct change change = {.jobs = {.pid = top->row.job_pid, .has_weight = true}};
    if (parse_weight(span_of(top->screen.input), &change.jobs.terms.weight, message))
        change_apply(view, &change, message);
}

static void move_priority(const struct top *top, const struct view *view, int step,
                          struct text *message)
{
    struct change change = {.jobs = {.pid = top->row.job_pid, .has_priority = true}};
    const struct shared_job *job = job_edit_subject(&change.jobs, view);
    int64_t priority = job != NULL ? (int64_t)job->terms.priority + step : PRIORITY_NORMAL;
    change.jobs.terms.priority = (uint64_t)max_i64(PRIORITY_LOW, min_i64(priority, PRIORITY_HIGH));
    change_apply(view, &change, message);
}

static void act(struct top *top)
{
    struct text message = text_in(top->screen.message, sizeof top->screen.message);
    struct target target = {0};
    struct shared_pool pool;
    if (top->row.pool[0] == '\0') {
        attach_at_typed_rate(top, &message);
        return;
    }
    memcpy(target.name, top->row.pool, sizeof target.name);
    if (target_open(&target, &pool, &message) != SHARED_FOUND)
        return;
    const struct view *view = view_of(&pool);
    if (top->key == 'p')
        change_paused(view, !view->is_paused_by_hand, &message);
    else if (top->key == '+' || top->key == '-')
        scale(view, top->key == '+', &message);
    else if (top->key == '>' || top->key == '<')
        move_priority(top, view, top->key == '>' ? 1 : -1, &message);
    else if (top->key == 'w')
        set_typed_weight(top, view, &message);
    else
        set_typed_rate(top, view, &message);
    kept_save(&pool, &message);
    shared_close(&pool);
}

static void ask(struct top *top)
{
    static const char *const subjects[] = {"Up limit", "Down limit", "Limit"};
    struct top_screen *screen = &top->screen;
    screen->input[0] = '\0';
    if (top->key == 'w')
        snprintf(screen->prompt, sizeof screen->prompt,
                 "Weight for job %d: ", (int)top->row.job_pid);
    else
        snprintf(screen->prompt, sizeof screen->prompt,
                 "%s for %.64s: ", subjects[direction_of(top->key)],
                 top->row.pool[0] != '\0' ? top->row.pool : top->row.text);
}

static bool is_among(int key, const char *keys)
{
    return key > 0 && key <= '~' && strchr(keys, key) != NULL;
}

static bool is_enter(int key)
{
    return key == '\n' || key == '\r' || key == KEY_ENTER;
}

static void edit_input(struct top *top, int key)
{
    char *input = top->screen.input;
    size_t length = strlen(input);
    if (is_enter(key) || key == KEY_ESCAPE) {
        top->screen.prompt[0] = '\0';
        if (is_enter(key) && length > 0)
            act(top);
    } else if (key == KEY_BACKSPACE || key == KEY_DELETE || key == CONTROL('h')) {
        input[length - (length > 0)] = '\0';
    } else if (key == CONTROL('u')) {
        input[0] = '\0';
    } else if (key >= ' ' && key <= '~' && length + 1 < sizeof top->screen.input) {
        input[length] = (char)key;
        input[length + 1] = '\0';
    }
}

static int64_t rows_moved_by(int key, size_t count)
{
    switch (key) {
    case KEY_DOWN:
    case 'j':
        return 1;
    case KEY_UP:
    case 'k':
        return -1;
    case KEY_NPAGE:
        return (int64_t)screen_capacity();
    case KEY_PPAGE:
        return -(int64_t)screen_capacity();
    case KEY_END:
    case 'G':
        return (int64_t)count;
    case KEY_HOME:
    case 'g':
        return -(int64_t)count;
    default:
        return 0;
    }
}

// Why the key does nothing on this row, or NULL.
static const char *objection_to(int key, const struct row *row, bool peer_has_gone)
{
    bool changes_at_once = is_among(key, "p+-");
    if (is_among(key, "w<>") && row->job_pid == 0)
        return "select a job's row first";
    if (row->key.kind == ROW_PEER && changes_at_once)
        return "that would change the whole pool, not this peer; select the pool's row for it";
    if (peer_has_gone && changes_at_once)
        return "that peer has gone; press the key again to change the whole pool";
    if (row->pool[0] != '\0' || !is_among(key, "p+-lud"))
        return NULL;
    if (row->target[0] == '\0')
        return "only this would cover it: sudo bwthrottle --rate RATE --attach machine";
    return changes_at_once ? "it is in no pool yet; l limits it" : NULL;
}

static void obey_on_row(struct top *top, int key)
{
    size_t count = top->table.count;
    int64_t selected = (int64_t)top->screen.selected + rows_moved_by(key, count);
    top->screen.selected = (size_t)max_i64(0, min_i64(selected, (int64_t)count - 1));
    top->row = *top->table.rows[top->screen.selected];
    top->key = key == ' ' ? 'p' : key == '=' ? '+' : is_enter(key) ? 'l' : key;
    const char *objection = objection_to(top->key, &top->row, top->peer_has_gone);
    top->peer_has_gone = false;
    if (objection != NULL)
        snprintf(top->screen.message, sizeof top->screen.message, "%s", objection);
    else if (is_among(top->key, "p+-<>"))
        act(top);
    else if (is_among(top->key, "ludw"))
        ask(top);
}

static void obey(struct top *top, int key)
{
    if (key == KEY_RESIZE)
        return;
    top->has_had_a_key = true;
    top->screen.message[0] = '\0';
    if (key == CONTROL('l'))
        clearok(curscr, TRUE);
    else if (top->screen.shows_help)
        top->screen.shows_help = false;
    else if (top->screen.prompt[0] != '\0')
        edit_input(top, key);
    else if (key == '?' || key == 'h' || key == KEY_F(1))
        top->screen.shows_help = true;
    else if (key == 'i')
        top->table.shows_idle = !top->table.shows_idle;
    else if (key == 'q' || key == 'Q')
        top->is_done = true;
    else if (top->table.count > 0)
        obey_on_row(top, key);
}

// From the first key on, the selection stays on its row, or else on its pool, so that a key never
// meets another pool because a process has ended or the order has changed.
static void refresh_table(struct top *top, bool take_sample)
{
    struct table *table = &top->table;
    size_t *selected = &top->screen.selected;
    struct row_key key = table->count > 0 ? table->rows[*selected]->key : (struct row_key){0};
    table_refresh(table, take_sample);
    *selected = min_u64(*selected, table->count - (table->count > 0));
    for (size_t i = 0; i < table->count && top->has_had_a_key; i++) {
        const struct row_key *other = &table->rows[i]->key;
        bool is_same = other->kind == key.kind && other->number == key.number;
        if (other->inode == key.inode && (is_same || table->rows[i]->depth == 0))
            *selected = i;
    }
    if (key.kind == ROW_PEER && table->count > 0 && table->rows[*selected]->key.kind != ROW_PEER)
        top->peer_has_gone = true;
}

// getch alone cannot tell a timeout from a terminal that has gone.
static int await_input(const struct top *top, int64_t deadline_ns)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    if (top->table.shows_machine)
        return traffic_wait(input.fd, deadline_ns);
    poll(&input, 1, (int)(max_i64(0, deadline_ns - clock_now_ns()) / NS_PER_MS) + 1);
    return input.revents;
}

static void show_news(struct top *top)
{
    char buffer[sizeof top->screen.message];
    struct text news = text_in(buffer, sizeof buffer);
    if (top_attach_has_news(&news))
        memcpy(top->screen.message, buffer, sizeof buffer);
}

static void run(struct top *top)
{
    int64_t sample_due_ns = 0;
    while (!top->is_done) {
        bool is_due = clock_now_ns() >= sample_due_ns;
        if (is_due)
            sample_due_ns = clock_now_ns() + TOP_SAMPLE_NS;
        refresh_table(top, is_due);
        show_news(top);
        screen_draw(&top->screen, &top->table);
        if (await_input(top, sample_due_ns) & (POLLHUP | POLLERR | POLLNVAL))
            return;
        for (int key; !top->is_done && (key = getch()) != ERR;)
            obey(top, key);
    }
}

int command_top(const struct options *options)
{
    static struct top top;
    if (options->pool != NULL) {
        struct shared_pool pool;
        int status = open_to_show_or_complain(options->pool, &pool);
        if (status != 0)
            return status;
        memcpy(top.table.only_pool, pool.name, sizeof pool.name);
        shared_close(&pool);
    }
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return complain(EXIT_FAILURE, "top needs a terminal; list and status do not");
    char buffer[LOG_LINE_MAX];
    struct text why = text_in(buffer, sizeof buffer);
    top.table.shows_machine = options->value[OPTION_ALL] != NULL;
    if (top.table.shows_machine && !traffic_begin(&why))
        return complain(EXIT_FAILURE, buffer);
    setlocale(LC_CTYPE, "");
    SCREEN *terminal = newterm(NULL, stdout, stdin);
    if (terminal == NULL || tigetstr("cup") == NULL) {
        endwin();
        return complain(EXIT_FAILURE, "top cannot draw on this kind of terminal; check TERM");
    }
    cbreak();
    noecho();
    nodelay(stdscr, TRUE);
    keypad(stdscr, TRUE);
    set_escdelay(ESCAPE_DELAY_MS);
    run(&top);
    endwin();
    delscreen(terminal);
    top_attach_finish();
    return EXIT_SUCCESS;
}
