# Profiles need inih as Debian builds it, with options that are set at run time.
INIH_LIBS ?= $(call libs_of,inih)
HAS_INIH := $(call can_link,ini.h,$(INIH_LIBS),ini_max_line)

.PHONY: skip-profiles
all: $(BUILD)/bwthrottle $(BUILD)/libbwthrottle-restart.so $(if $(HAS_INIH),,skip-profiles)

skip-profiles:
	@echo 'Built bwthrottle without profiles, for lack of: inih (on Debian: libinih-dev)'

# Touched only when inih comes or goes.
$(BUILD)/has-inih: FORCE
	@mkdir -p $(@D)
	@echo '$(HAS_INIH)' | cmp -s - $@ || echo '$(HAS_INIH)' >$@

$(BUILD)/obj/cli/launcher/config_file.o: $(BUILD)/has-inih
$(BUILD)/obj/cli/launcher/config_file.o: ALL_CPPFLAGS += $(if $(HAS_INIH),,-DWITHOUT_INIH)

LAUNCHER_OBJECTS := $(call objects,cli/launcher/*.c cli/relay/*/*.c cli/stand_in/*.c cli/sys/*.c)

$(BUILD)/bwthrottle: $(LAUNCHER_OBJECTS) $(CORE)
	$(CC) $(ALL_CFLAGS) -Wl,--as-needed $(ALL_LDFLAGS) $^ $(if $(HAS_INIH),$(INIH_LIBS)) -o $@

$(BUILD)/obj/cli/launcher/library.o: $(BUILD)/libdir-from-bindir
$(BUILD)/obj/cli/launcher/library.o: ALL_CPPFLAGS += -DLIBDIR_FROM_BINDIR='"$(LIBDIR_FROM_BINDIR)"'

# Like the shim, it defines libc's names itself.
$(BUILD)/obj/cli/restart/%.o: ALL_CFLAGS += -U_FORTIFY_SOURCE -U_FILE_OFFSET_BITS -U_TIME_BITS

$(BUILD)/libbwthrottle-restart.so: $(call objects,cli/restart/*.c) $(CORE)
	$(CC) $(ALL_CFLAGS) -shared -Wl,-z,now,-z,nodelete,-z,noseparate-code,--as-needed \
		$(ALL_LDFLAGS) $^ -ldl -o $@
