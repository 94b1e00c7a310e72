#define NCURSES_WIDECHAR 1

#include "cli/ctl/top/top_screen.h"

#include <curses.h>
#include <langinfo.h>
#include <math.h>
#include <string.h>
#include <wchar.h>

#include "cli/ctl/base/labels.h"

#define FIGURE_WIDTH 7
#define NAME_MIN_WIDTH 14
#define NAME_MAX_WIDTH 36
#define GRAPH_MIN_WIDTH 9
#define GRAPH_LEVELS 7
// The range is wide enough that noise does not show, and narrow enough that a factor of 3 does.
#define RANGE_MIN 8
#define RANGE_MAX 729
#define INDENT 2
#define HEADING_LINES 2
// On a terminal with fewer lines than this, the title gives way to the rows.
#define TITLE_MIN_LINES 5

enum figure {
    FIGURE_RATE,
    FIGURE_LIMIT,
    FIGURE_TOTAL,
    FIGURES,
};

// The rates of a graph's lowest and highest level. Both are 0 without traffic. All rows share one
// scale, so that a faster row has a taller graph, and it is logarithmic, so that a slow row still
// has one beside a fast one.
struct graph_scale {
    uint64_t low;
    uint64_t high;
};

// A narrow terminal loses the graph, then the totals, then the limits.
struct layout {
    int name_width;
    int figures; // for each direction
    int graph_x;
    struct graph_scale scale;
};

static struct layout layout_for(int width)
{
    int figures = FIGURES;
    while (figures > 1 && NAME_MIN_WIDTH + DIRECTIONS * figures * FIGURE_WIDTH > width)
        figures--;
    int figures_width = DIRECTIONS * figures * FIGURE_WIDTH;
    int rest = (int)max_i64(width - figures_width, min_i64(width, NAME_MIN_WIDTH / 2));
    if (figures < FIGURES || rest < NAME_MIN_WIDTH + GRAPH_MIN_WIDTH)
        return (struct layout){rest, figures, width, {0}};
    int name_width = (int)min_i64(rest * 5 / 8, NAME_MAX_WIDTH);
    return (struct layout){name_width, figures, name_width + figures_width + 2, {0}};
}

static int graph_width(const struct layout *layout)
{
    return (int)min_i64(COLS - layout->graph_x, HISTORY_LENGTH);
}

static uint64_t peak_of(const struct row *row, int width)
{
    uint64_t peak = 0;
    for (int age = 0; age < width && age < HISTORY_LENGTH; age++)
        peak = max_u64(peak, row->history[age]);
    return peak;
}

// For the newest `width` samples of every row.
static struct graph_scale graph_scale_for(const struct table *table, int width)
{
    struct graph_scale scale = {0};
    for (size_t i = 0; i < table->count; i++)
        scale.high = max_u64(scale.high, peak_of(table->rows[i], width));
    scale.low = (scale.high + RANGE_MIN - 1) / RANGE_MIN;
    for (size_t i = 0; i < table->count; i++) {
        uint64_t peak = peak_of(table->rows[i], width);
        if (peak > scale.high / RANGE_MAX)
            scale.low = min_u64(scale.low, peak);
    }
    return scale;
}

static int graph_level(struct graph_scale scale, uint64_t rate)
{
    if (rate <= scale.low)
        return 0;
    double height =
        log((double)rate / (double)scale.low) / log((double)scale.high / (double)scale.low);
    return (int)lround(fmin(height, 1) * (GRAPH_LEVELS - 1));
}

// What the locale cannot show becomes "?", and "~" marks a cut.
static void put_text(int y, int x, int width, const char *text)
{
    int end = (int)min_i64(x + width, COLS);
    if (x >= end || move(y, x) == ERR)
        return;
    for (size_t left = strlen(text); left > 0;) {
        wchar_t character = 0;
        size_t length = mbrtowc(&character, text, left, &(mbstate_t){0});
        int cells = length <= left ? wcwidth(character) : -1;
        if (cells < 1) {
            character = L'?';
            cells = 1;
            length = length <= left ? length : 1;
        }
        // The last cell is kept for the mark while more follows: half a wide character cannot be
        // written over.
        if (x + cells + (length < left) > end) {
            addch('~');
            return;
        }
        addnwstr(&character, 1);
        x += cells;
        text += length;
        left -= length;
    }
}

static void put_figure(int y, const struct layout *layout, int direction, int figure,
                       const char *text)
{
    int end = layout->name_width + (direction * layout->figures + figure + 1) * FIGURE_WIDTH;
    int length = (int)strlen(text);
    if (figure < layout->figures && end <= COLS)
        put_text(y, end - length, length, text);
}

static void fill_line(int y, attr_t attributes)
{
    attrset(attributes);
    mvhline(y, 0, ' ' | attributes, COLS);
}

// Time runs to the right. There is no full block, which would run into the row above.
static void put_graph(int y, const struct layout *layout, const uint64_t history[HISTORY_LENGTH])
{
    static const char *const blocks[GRAPH_LEVELS] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇"};
    static const char *const letters[GRAPH_LEVELS] = {"_", ".", ":", "-", "=", "*", "#"};
    const char *const *levels = strcmp(nl_langinfo(CODESET), "UTF-8") == 0 ? blocks : letters;
    int width = graph_width(layout);
    for (int age = 0; age < width; age++) {
        if (history[age] > 0)
            put_text(y, layout->graph_x + width - 1 - age, 1,
                     levels[graph_level(layout->scale, history[age])]);
    }
}

static struct label limit_label(uint64_t limit)
{
    if (limit == RATE_PAUSED)
        return (struct label){"paused"};
    return limit == RATE_UNLIMITED ? (struct label){"off"} : compact_label(limit, limit);
}

static void put_name(int y, int indent, int width, const struct row *row)
{
    char suffix[48];
    int length = snprintf(suffix, sizeof suffix, row->folded > 0 ? "%s +%zu idle" : "%s",
                          row->share, row->folded);
    if (length + NAME_MIN_WIDTH / 2 > width)
        length = (int)strlen(row->share);
    if (length + NAME_MIN_WIDTH / 2 > width)
        length = 0;
    suffix[length] = '\0';
    put_text(y, indent, width - length, row->text);
    put_text(y, indent + width - length, length, suffix);
}

static void draw_row(int y, const struct layout *layout, const struct row *row, bool is_selected)
{
    int indent = (int)row->depth * INDENT;
    attr_t weight = row->depth == 0 ? A_BOLD : A_NORMAL;
    fill_line(y, weight | (is_selected ? A_REVERSE : A_NORMAL));
    if (row->key.kind == ROW_NOTE) {
        put_text(y, indent, COLS, row->text);
        return;
    }
    put_name(y, indent, layout->name_width - indent, row);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        uint64_t limit = row->limit[direction];
        put_figure(y, layout, direction, FIGURE_RATE,
                   compact_label(row->rate[direction], limit).text);
        if (row->has_limit)
            put_figure(y, layout, direction, FIGURE_LIMIT, limit_label(limit).text);
        put_figure(y, layout, direction, FIGURE_TOTAL,
                   compact_label(row->bytes[direction], limit).text);
    }
    // Reversed bars would read upside down.
    attrset(A_NORMAL);
    if (layout->graph_x < COLS) {
        mvhline(y, layout->graph_x - 1, ' ', COLS);
        put_graph(y, layout, row->history);
    }
}

static void draw_title(const struct table *table)
{
    char title[128];
    snprintf(title, sizeof title, "bwthrottlectl top: %zu %s, %zu %s; in bytes, K is 1024, kB 1000",
             table->pool_count, table->pool_count == 1 ? "pool" : "pools", table->process_count,
             table->process_count == 1 ? "process" : "processes");
    put_text(0, 0, COLS, title);
}

static void draw_headings(int y, const struct layout *layout)
{
    fill_line(y, A_UNDERLINE);
    put_text(y, 0, layout->name_width, "POOL / PROCESS");
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        put_figure(y, layout, direction, FIGURE_RATE, direction == UP ? "UP/s" : "DOWN/s");
        put_figure(y, layout, direction, FIGURE_LIMIT, "LIMIT");
        put_figure(y, layout, direction, FIGURE_TOTAL, "TOTAL");
    }
    char scale[32] = "HISTORY";
    if (layout->scale.high > 0)
        snprintf(scale, sizeof scale, "%.6s..%.6s", compact_label(layout->scale.low, 0).text,
                 compact_label(layout->scale.high, 0).text);
    put_text(y, layout->graph_x, COLS, scale);
}

// At the right of the bottom line. Returns how much of the line is left.
static int put_rows_cut_off(const struct top_screen *screen, size_t count)
{
    char note[64] = "";
    size_t below = count - min_u64(count, screen->first + screen_capacity());
    if (screen->first > 0 && below > 0)
        snprintf(note, sizeof note, " %zu more above, %zu below ", screen->first, below);
    else if (screen->first > 0 || below > 0)
        snprintf(note, sizeof note, " %zu more %s ", screen->first + below,
                 below > 0 ? "below" : "above");
    int x = (int)max_i64(0, COLS - (int)strlen(note));
    attrset(A_REVERSE);
    put_text(LINES - 1, x, COLS, note);
    attrset(A_NORMAL);
    return x;
}

static void put_keys(int width)
{
    static const char *const keys[] = {"? help",     "  q quit",           "  p pause/resume",
                                       "  l limit",  "  +/- double/halve", "  i idle",
                                       "  w weight", "  </> priority",     "  j/k move"};
    int x = 0;
    for (size_t i = 0; i < COUNT_OF(keys) && x + (int)strlen(keys[i]) < width; i++) {
        put_text(LINES - 1, x, width, keys[i]);
        x += (int)strlen(keys[i]);
    }
}

static void draw_bottom_line(const struct top_screen *screen, size_t count)
{
    bool is_prompting = screen->prompt[0] != '\0';
    bool has_message = screen->message[0] != '\0';
    fill_line(LINES - 1, is_prompting || has_message ? A_BOLD : A_NORMAL);
    curs_set(is_prompting);
    if (is_prompting) {
        // What is being typed stays in sight, at the cost of the prompt.
        char line[sizeof screen->prompt + sizeof screen->input];
        int length = snprintf(line, sizeof line, "%s%s", screen->prompt, screen->input);
        put_text(LINES - 1, 0, COLS, line + max_i64(0, length - (COLS - 1)));
    } else if (has_message) {
        put_text(LINES - 1, 0, COLS, screen->message);
    } else {
        put_keys(put_rows_cut_off(screen, count));
    }
}

static void draw_help(void)
{
    static const char *const lines[] = {
        "Keys act on the pool of the selected row. Any key goes back.",
        "",
        "j k Down Up   select a row; also PgDn, PgUp, Home, End",
        "p Space       pause or resume",
        "l Enter       type a limit, such as 512k, 8Mbit, 1M:4M or off",
        "u d           type a limit for up or down alone",
        "+ -           double or halve the limit",
        "w             type a weight for the selected job, from 1 to 1000",
        "< >           lower or raise its priority",
        "i             show or fold processes that were idle for 5 s",
        "q             quit",
        "",
        "Under each pool stand its rules, its jobs and its busiest limited peers, and",
        "under a job its busy processes. The busiest come first. low:3 is a job's",
        "priority and weight, unless they are normal:1. Rates are of the last second.",
        "With --all, l on a row under the machine limits it, or says how to.",
        "",
        "In a graph a column is half a second, of both directions together. All rows",
        "share one logarithmic scale, whose ends stand above them.",
    };
    for (int y = 0; y < (int)COUNT_OF(lines) && y < LINES; y++)
        put_text(y, 0, COLS, lines[y]);
}

static int first_row_y(void)
{
    return LINES >= TITLE_MIN_LINES ? HEADING_LINES : LINES > HEADING_LINES;
}

size_t screen_capacity(void)
{
    return (size_t)max_i64(1, LINES - 1 - first_row_y());
}

static void scroll_to_selected(struct top_screen *screen, size_t count)
{
    size_t capacity = screen_capacity();
    screen->first =
        min_u64(screen->first, min_u64(screen->selected, count - min_u64(count, capacity)));
    if (screen->selected >= screen->first + capacity)
        screen->first = screen->selected + 1 - capacity;
}

static void draw_table(struct top_screen *screen, const struct table *table)
{
    struct layout layout = layout_for(COLS);
    layout.scale = graph_scale_for(table, graph_width(&layout));
    int top = first_row_y();
    if (top == HEADING_LINES)
        draw_title(table);
    if (top > 0)
        draw_headings(top - 1, &layout);
    scroll_to_selected(screen, table->count);
    for (size_t i = 0; i < screen_capacity() && screen->first + i < table->count; i++) {
        size_t index = screen->first + i;
        draw_row(top + (int)i, &layout, table->rows[index], index == screen->selected);
    }
    attrset(A_NORMAL);
    if (table->count == 0)
        put_text(top, 0, COLS,
                 table->only_pool[0]
                     ? "The pool has ended."
                     : "No pools. Start one with: bwthrottle -r 1M COMMAND, or try top --all");
    if (LINES > 1 || screen->prompt[0] != '\0')
        draw_bottom_line(screen, table->count);
}

void screen_draw(struct top_screen *screen, const struct table *table)
{
    attrset(A_NORMAL);
    erase();
    if (screen->shows_help)
        draw_help();
    else
        draw_table(screen, table);
    refresh();
}
