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

struct top;
typedef void action(struct top *top, const struct view *view, struct text *message);

struct top {
    struct table table;
    struct top_screen screen;
    struct target target;  // of the key or prompt in hand; rows may move while the user types
    pid_t job_pid;         // likewise, or 0
    struct row outsider;   // likewise, where it is in no pool
    enum direction asking; // DIRECTIONS for both
    action *take_input;
    bool peer_has_gone; // since the last key, so the selection has left its row by itself
    bool has_had_a_key;
    bool is_done;
};

static void act(struct top *top, action *perform)
{
    struct text message = text_in(top->screen.message, sizeof top->screen.message);
    struct shared_pool pool;
    if (target_open(&top->target, &pool, &message) != SHARED_FOUND)
        return;
    perform(top, view_of(&pool), &message);
    kept_save(&pool, &message);
    shared_close(&pool);
}

static void toggle_pause(struct top *top, const struct view *view, struct text *message)
{
    (void)top;
    change_paused(view, !view->is_paused_by_hand, message);
}

static void set_typed_rate(struct top *top, const struct view *view, struct text *message)
{
    const char *typed = top->screen.input;
    struct change change = {0};
    if (!change_parse_rate(&change, top->asking, typed, message) ||
        !change_apply(view, &change, message))
        return;
    if (rate_is_small_and_bare(span_of(typed)))
        text_add(message, "that is in bytes per second; add k for KiB");
    else if (view->is_paused_by_hand)
        text_add(message, "the new limit applies once p resumes the pool");
}

static void attach_at_typed_rate(struct top *top)
{
    struct text message = text_in(top->screen.message, sizeof top->screen.message);
    struct change change = {0};
    if (!change_parse_rate(&change, top->asking, top->screen.input, &message))
        return;
    if (rate_is_small_and_bare(span_of(top->screen.input)))
        text_add(&message, "that is in bytes per second; add k for KiB, or B if you mean it");
    else
        top_attach(top->outsider.target, top->asking, top->screen.input, &message);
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

static void double_rate(struct top *top, const struct view *view, struct text *message)
{
    (void)top;
    scale(view, true, message);
}

static void halve_rate(struct top *top, const struct view *view, struct text *message)
{
    (void)top;
    scale(view, false, message);
}

static void ask_for_rate(struct top *top, enum direction which)
{
    static const char *const subjects[] = {"Up limit", "Down limit", "Limit"};
    top->asking = which;
    top->take_input = set_typed_rate;
    top->screen.input[0] = '\0';
    snprintf(top->screen.prompt, sizeof top->screen.prompt, "%s for %.64s: ", subjects[which],
             top->target.name[0] != '\0' ? top->target.name : top->outsider.text);
}

static void set_typed_weight(struct top *top, const struct view *view, struct text *message)
{
    struct change change = {.jobs = {.pid = top->job_pid, .has_weight = true}};
    if (parse_weight(span_of(top->screen.input), &change.jobs.terms.weight, message))
        change_apply(view, &change, message);
}

static void ask_for_weight(struct top *top)
{
    top->take_input = set_typed_weight;
    top->screen.input[0] = '\0';
    snprintf(top->screen.prompt, sizeof top->screen.prompt,
             "Weight for job %d: ", (int)top->job_pid);
}

static void move_priority(const struct top *top, const struct view *view, int step,
                          struct text *message)
{
    struct change change = {.jobs = {.pid = top->job_pid, .has_priority = true}};
    const struct shared_job *job = job_edit_subject(&change.jobs, view);
    int64_t priority = job != NULL ? (int64_t)job->terms.priority + step : PRIORITY_NORMAL;
    change.jobs.terms.priority = (uint64_t)max_i64(PRIORITY_LOW, min_i64(priority, PRIORITY_HIGH));
    change_apply(view, &change, message);
}

static void raise_priority(struct top *top, const struct view *view, struct text *message)
{
    move_priority(top, view, 1, message);
}

static void lower_priority(struct top *top, const struct view *view, struct text *message)
{
    move_priority(top, view, -1, message);
}

static void obey_on_job(struct top *top, int key)
{
    if (top->job_pid == 0)
        snprintf(top->screen.message, sizeof top->screen.message, "select a job's row first");
    else if (key == 'w')
        ask_for_weight(top);
    else
        act(top, key == '>' ? raise_priority : lower_priority);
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
        if (is_enter(key) && length > 0 && top->target.name[0] == '\0')
            attach_at_typed_rate(top);
        else if (is_enter(key) && length > 0)
            act(top, top->take_input);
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
    bool changes_at_once = key > 0 && key <= '~' && strchr("p +=-", key) != NULL;
    bool asks = key == 'l' || key == 'u' || key == 'd' || is_enter(key);
    if (row->key.kind == ROW_PEER && changes_at_once)
        return "that would change the whole pool, not this peer; select the pool's row for it";
    if (peer_has_gone && changes_at_once)
        return "that peer has gone; press the key again to change the whole pool";
    if (row->pool[0] != '\0' || !(changes_at_once || asks))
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
    memcpy(top->target.name, top->table.rows[top->screen.selected]->pool, sizeof top->target.name);
    top->job_pid = top->table.rows[top->screen.selected]->job_pid;
    top->outsider = *top->table.rows[top->screen.selected];
    const char *objection = objection_to(key, &top->outsider, top->peer_has_gone);
    top->peer_has_gone = false;
    if (objection != NULL)
        snprintf(top->screen.message, sizeof top->screen.message, "%s", objection);
    else if (key == 'w' || key == '<' || key == '>')
        obey_on_job(top, key);
    else if (key == 'p' || key == ' ')
        act(top, toggle_pause);
    else if (key == '+' || key == '=')
        act(top, double_rate);
    else if (key == '-')
        act(top, halve_rate);
    else if (key == 'l' || is_enter(key))
        ask_for_rate(top, DIRECTIONS);
    else if (key == 'u' || key == 'd')
        ask_for_rate(top, key == 'u' ? UP : DOWN);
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
    table_free(&top.table);
    return EXIT_SUCCESS;
}
