VERSION := 0.3.0
BUILD ?= build

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wundef -Wno-psabi
ALL_CPPFLAGS = -I. -D_GNU_SOURCE -DBWTHROTTLE_VERSION='"$(VERSION)"' $(CPPFLAGS)
# Unwind tables let pthread_cancel pass through a hook.
ALL_CFLAGS = -std=c11 -pthread -fPIC -fvisibility=hidden -fasynchronous-unwind-tables \
	-ffunction-sections -fdata-sections $(WARNINGS) $(CFLAGS)
ALL_LDFLAGS = -Wl,--gc-sections $(LDFLAGS)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))
CORE := $(BUILD)/libcore.a

PKG_CONFIG ?= pkg-config
libs_of = $(or $(shell $(PKG_CONFIG) --libs $(1) 2>/dev/null),-l$(1))
# can_link HEADER,LIBRARIES[,EXPRESSION]. Linking is the test, since a cross compiler may see the
# headers of libraries that it cannot use.
can_link = $(shell echo 'int main(void) { return $(or $(3),0); }' | \
	$(CC) $(CPPFLAGS) $(LDFLAGS) -include $(1) -x c - $(2) -o /dev/null 2>/dev/null && echo yes)

.SUFFIXES:
.PHONY: all clean
all: $(BUILD)/libbwthrottle.so

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

$(CORE): $(call objects,core/*/*.c)
	$(RM) $@
	$(AR) rcs $@ $^

# The shim defines libc's names itself, so no header may rename or wrap them.
$(BUILD)/obj/shim/%.o: ALL_CFLAGS += -U_FORTIFY_SOURCE -U_FILE_OFFSET_BITS -U_TIME_BITS

# Bound at load, because a hook may first run in a signal handler or under a sandbox. Fewer
# segments make loading cheaper.
$(BUILD)/libbwthrottle.so: $(BUILD)/versions.map $(call objects,shim/*/*.c) $(CORE)
	$(CC) $(ALL_CFLAGS) -shared -Wl,-z,now,-z,nodelete,-z,noseparate-code,-Bsymbolic-functions,--as-needed \
		$(ALL_LDFLAGS) -Wl,--version-script=$< $(filter-out $<,$^) -ldl -o $@

$(BUILD)/versions.map: shim/hooks/versions.map
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(CFLAGS) -E -P -x c $< -o $@

clean:
	$(RM) -r $(BUILD)

include $(wildcard cli/*.mk scripts/*.mk test/*.mk)
-include $(wildcard $(BUILD)/obj/*/*/*.d $(BUILD)/obj/*/*/*/*.d)
