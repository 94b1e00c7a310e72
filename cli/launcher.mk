all: $(BUILD)/bwthrottle

$(BUILD)/bwthrottle: $(call objects,cli/launcher/*.c cli/relay/*.c) $(CORE)
	$(CC) $(ALL_CFLAGS) -Wl,--as-needed $(ALL_LDFLAGS) $^ -o $@

$(BUILD)/obj/cli/launcher/library.o: $(BUILD)/libdir-from-bindir
$(BUILD)/obj/cli/launcher/library.o: ALL_CPPFLAGS += -DLIBDIR_FROM_BINDIR='"$(LIBDIR_FROM_BINDIR)"'
