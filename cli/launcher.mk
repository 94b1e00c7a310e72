all: $(BUILD)/bwthrottle $(BUILD)/libbwthrottle-restart.so

LAUNCHER_OBJECTS := $(call objects,cli/launcher/*.c cli/relay/*/*.c cli/stand_in/*.c cli/sys/*.c)

# Binding at load and fewer segments make its start cheaper.
$(BUILD)/bwthrottle: $(LAUNCHER_OBJECTS) $(CORE)
	$(CC) $(ALL_CFLAGS) -Wl,-z,now,-z,noseparate-code,--as-needed $(ALL_LDFLAGS) $^ -o $@

$(BUILD)/obj/cli/launcher/library.o: $(BUILD)/libdir-from-bindir
$(BUILD)/obj/cli/launcher/library.o: ALL_CPPFLAGS += -DLIBDIR_FROM_BINDIR='"$(LIBDIR_FROM_BINDIR)"'

# Like the shim, it defines libc's names itself.
$(BUILD)/obj/cli/restart/%.o: ALL_CFLAGS += -U_FORTIFY_SOURCE -U_FILE_OFFSET_BITS -U_TIME_BITS

$(BUILD)/libbwthrottle-restart.so: $(call objects,cli/restart/*.c) $(CORE)
	$(CC) $(ALL_CFLAGS) -shared -Wl,-z,now,-z,nodelete,-z,noseparate-code,--as-needed \
		$(ALL_LDFLAGS) $^ -ldl -o $@
