TEST_TARGETS += $(patsubst test/libraries/%.c,$(BUILD)/test/lib%.so,$(wildcard test/libraries/*.c))

$(BUILD)/test/lib%.so: test/libraries/%.c test/programs/scene.h test/unit/check.h
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -shared $(ALL_LDFLAGS) $< -ldl -o $@

$(addprefix $(BUILD)/test/,interrupted reentered forking racing duplex confined): LDLIBS += -ldl -lrt
$(BUILD)/unit/bpf $(BUILD)/fuzzers/bpf: $(BUILD)/obj/shim/sys/bpf.o

.PHONY: shim-asan test-cpython test-heavy

shim-asan:
	$(MAKE) BUILD=$(BUILD)/asan CFLAGS='$(SANITIZE)' $(BUILD)/asan/libbwthrottle.so

# Needs `scripts/install-packages optional-cpython`.
test-cpython: $(BUILD)/libbwthrottle.so
	BUILD=$(BUILD) test/heavy/cpython

# Needs `scripts/install-packages tests optional-heavy`.
test-heavy: $(BUILD)/libbwthrottle.so $(BUILD)/test/peer
	BUILD=$(BUILD) bats --timing --print-output-on-failure test/heavy
