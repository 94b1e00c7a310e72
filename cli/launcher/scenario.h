// --scenario. bwthrottlectl plays it, beside the job and for as long as the command runs.
#ifndef CLI_LAUNCHER_SCENARIO_H
#define CLI_LAUNCHER_SCENARIO_H

#include "cli/launcher/launcher.h"

// After the pools are joined. It returns once the file is checked and its steps at 0 are taken, and
// exits if the file is bad.
void scenario_prepare(struct job *job);

// In the command's process, right before its exec: starts the clock.
void scenario_begin(void);

#endif
