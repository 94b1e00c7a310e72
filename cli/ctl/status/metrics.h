// A document in Prometheus's text format. Samples may come in any order, and each family is printed
// once, with all of its own. A series that repeats would fail the scrape, so only its first counts.
#ifndef CLI_CTL_STATUS_METRICS_H
#define CLI_CTL_STATUS_METRICS_H

#include "core/base/text.h"

#define METRIC_LABELS_MAX 4096

// Adds `,name="value"`.
void metrics_spell_label(struct text *labels, const char *name, const char *value);

// `name` goes without the prefix, and is a counter's if it ends in _total. It and `help` must
// outlast metrics_print. `labels` are as spelled above.
void metrics_add(const char *name, const char *help, const char *labels, const char *value);

void metrics_print(void);

#endif
