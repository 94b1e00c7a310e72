// All that runs in the kernel, as one object. docs/design/attach.md says how it works.
#include "cli/attach/kernel/coverage.h"
#include "cli/attach/kernel/policing.h"
#include "cli/attach/kernel/steering.h"

// The kernel lets only programs under a licence that goes with the GPL read its structures.
char licence[] SEC("license") = "Dual MIT/GPL";
