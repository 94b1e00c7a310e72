// The rows that `top --all` adds: the machine, and under it what is using the network.
#include <stdio.h>

#include "cli/ctl/model/traffic_list.h"
#include "cli/ctl/top/top_table.h"
#include "cli/sys/clock.h"

#define IDLE_AFTER_NS (10 * NS_PER_S)
// Every second sample of top's, because a look at thousands of sockets takes milliseconds.
#define MEASURE_EVERY_NS (2 * TOP_SAMPLE_NS - TOP_SAMPLE_NS / 2)

static const struct traffic_list nothing_yet;
static const struct traffic_list *list = &nothing_yet;
static struct traffic_entry sum;
static int64_t measured_ns;

// What --attach calls it, or "" if only the whole machine would cover it. A name would not find a
// unit in another user's session.
static void name_target(const struct consumer *consumer, char *target, size_t size)
{
    const char *cgroup = consumer->cgroup != NULL ? consumer->cgroup : "/";
    target[0] = '\0';
    if (consumer->key.pid != 0)
        snprintf(target, size, "%d", consumer->key.pid);
    else if (consumer->unit[0] != '\0' && strstr(cgroup, "/user@") == NULL)
        snprintf(target, size, "%s", consumer->unit);
    else if (strcmp(cgroup, "/") != 0 && strlen(cgroup) < size)
        snprintf(target, size, "%s", cgroup);
}

// "4711 curl", "docker.service" or "user www-data".
static struct label consumer_label(const struct consumer *consumer)
{
    if (consumer->key.pid != 0)
        return formatted_label("%d %.100s", consumer->key.pid, name_label(consumer->program).text);
    return consumer->unit[0] != '\0'
               ? name_label(consumer->unit)
               : formatted_label("user %.100s", traffic_user_label(consumer).text);
}

static void add_consumer(struct table *table, struct row *machine,
                         const struct traffic_entry *entry)
{
    struct row *row = table_row(table, machine, NULL, ROW_CONSUMER, entry->consumer->serial);
    snprintf(row->text, sizeof row->text, "%.180s%s%s", consumer_label(entry->consumer).text,
             entry->pool[0] != '\0' ? " in " : "", entry->pool);
    memcpy(row->pool, entry->pool, sizeof row->pool);
    name_target(entry->consumer, row->target, sizeof row->target);
    table_record_rates(table, row, entry->bytes, entry->rate);
}

static void measure(int64_t now_ns)
{
    list = traffic_list_measure(now_ns - IDLE_AFTER_NS);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        sum.rate[direction] = list->other.rate[direction];
        for (size_t i = 0; i < list->count; i++)
            sum.rate[direction] += list->entries[i].rate[direction];
        sum.bytes[direction] +=
            fixed_multiply(sum.rate[direction], (uint64_t)(now_ns - measured_ns)).whole;
    }
    measured_ns = now_ns;
}

void table_add_traffic(struct table *table)
{
    int64_t now_ns = clock_now_ns();
    if (measured_ns == 0)
        measured_ns = now_ns;
    if (table->is_sampling && now_ns >= measured_ns + MEASURE_EVERY_NS)
        measure(now_ns);
    struct row *machine = table_row(table, NULL, NULL, ROW_MACHINE, 0);
    snprintf(machine->text, sizeof machine->text, "this machine");
    table_record_rates(table, machine, sum.bytes, sum.rate);
    for (size_t i = 0; i < list->count; i++)
        add_consumer(table, machine, &list->entries[i]);
    struct row *other = table_row(table, machine, NULL, ROW_OTHER, 0);
    snprintf(other->text, sizeof other->text, "other");
    table_record_rates(table, other, list->other.bytes, list->other.rate);
}
