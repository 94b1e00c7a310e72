# bwthrottlectl alone needs ncurses and hiredis, so without them the rest is still built.

NCURSES_LIBS ?= $(call libs_of,ncursesw)
HIREDIS_LIBS ?= $(call libs_of,hiredis)

CTL_LACKS := $(strip $(if $(call can_link,curses.h,$(NCURSES_LIBS)),,ncurses) \
	$(if $(call can_link,hiredis/hiredis.h,$(HIREDIS_LIBS)),,hiredis))

FLEET_OBJECTS := $(call objects,cli/fleet/*.c) $(BUILD)/obj/cli/fleet/group.lua.o

.PHONY: skip-ctl bench-fleet test-fleet-long

all: $(if $(CTL_LACKS),skip-ctl,$(BUILD)/bwthrottlectl)

skip-ctl:
	@echo 'Skipped bwthrottlectl, for lack of: $(CTL_LACKS)' \
		'(on Debian: libncurses-dev, libhiredis-dev)'

$(BUILD)/bwthrottlectl: $(call objects,cli/ctl/*.c cli/ctl/*/*.c cli/traffic/*.c cli/sys/*.c) $(FLEET_OBJECTS) $(CORE)
	$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) $^ $(NCURSES_LIBS) $(HIREDIS_LIBS) -lm -o $@

# The script becomes a string, line for line, so that Redis's error messages point into the file.
$(BUILD)/obj/cli/fleet/group.lua.o: cli/fleet/group.lua
	@mkdir -p $(@D)
	{ echo 'const char group_script[] ='; sed 's/[\\"?]/\\&/g; s/.*/"&\\n"/' $<; echo ';'; } | \
		$(CC) $(ALL_CFLAGS) -x c -c - -o $@

$(BUILD)/unit/fleet_url $(BUILD)/fuzzers/fleet_url: $(BUILD)/obj/cli/fleet/url.o
$(BUILD)/unit/fleet_group: $(FLEET_OBJECTS)
$(BUILD)/unit/fleet_group: LDLIBS += $(HIREDIS_LIBS)

bench-fleet: all
	@BUILD=$(BUILD) scripts/bench-fleet

# Every fault, with the promised margins, for about a minute and a half.
test-fleet-long: all
	@test/fleet/fleet_lab.py --long $(BUILD)
