// A document in Prometheus's text format. Samples may come in any order, and each family is printed
// once, with all of its own. A series that repeats would fail the scrape, so only its first counts.
#ifndef CLI_CTL_STATUS_METRICS_H
#define CLI_CTL_STATUS_METRICS_H

// `name` goes without the prefix. The strings must outlast metrics_print.
void metrics_begin_sample(const char *name, const char *type, const char *help);
void metrics_add_label(const char *name, const char *value);
__attribute__((format(printf, 1, 2))) void metrics_end_sample(const char *format, ...);

void metrics_print(void);

#endif
