// The harness of the programs that run under the shim. Each is a file of TEST blocks (see check.h),
// and is given BWTHROTTLE_RATE, and perhaps BWTHROTTLE_BURST, in bytes. Those of calls.bats must
// pass without the shim too: only CHECK_PACED and what stands under is_limited() tell the two
// apart.
#ifndef TEST_SHIM_SCENARIO_SCENARIO_H
#define TEST_SHIM_SCENARIO_SCENARIO_H

#include <stdatomic.h>

#include "test/shim/scenario/kernel.h"
#include "test/shim/scenario/link.h"
#include "test/shim/scenario/pace.h"
#include "test/shim/scenario/process.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof(array)[0]))

#endif
