// What status and top say about a cap that is on.
#ifndef CLI_CTL_MODEL_CAP_LABELS_H
#define CLI_CTL_MODEL_CAP_LABELS_H

#include "cli/ctl/base/labels.h"
#include "cli/ctl/model/caps.h"

// "2027-01-01 00:00", in local time.
struct label local_time_label(int64_t utc_s);

// "2027-01-01 00:00, in 6 days"
struct label cap_renewal_label(const struct cap_view *cap);

// For set: "50 GB/month", and "15", "Mon" or "03:00".
struct label quota_limit_label(uint64_t limit, const struct cap_view *cap);
struct label cap_reset_label(const struct cap_view *cap);

#endif
