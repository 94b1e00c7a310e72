// The launcher's part in a slow network. The relay does the rest.
#ifndef CLI_LAUNCHER_NETWORK_H
#define CLI_LAUNCHER_NETWORK_H

#include "cli/launcher/launcher.h"

// For --network list: prints the presets and exits. Otherwise it returns.
void network_list_if_asked(const struct options *options);

// A preset stands for both rates and the latency, and so beats those from any lower level.
bool network_is_preset_given(const struct raw_settings *raw);

// For a rate of "3g".
void network_hint_at_preset(const struct job *job);

// Whether the job cannot do without a relay, by its settings or its pools'.
bool network_needs_relay(const struct job *job);

// Warns where a running pool's network adds to the job's own, or is offline.
void network_advise(const struct job *job);

// Once the settings are read: loads their traces, and allows for a scenario. It exits on an error.
void network_prepare(struct job *job);

#endif
