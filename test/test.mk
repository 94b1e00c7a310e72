# Wildcards find the tests. One that needs more says so at the end of this file:
#
#   $(BUILD)/test/NAME: LDLIBS += -luring
#   $(BUILD)/test/NAME: TEST_FLAGS += -static
#   $(BUILD)/unit/NAME: $(BUILD)/obj/cli/EXTRA.o
#   TEST_TARGETS += $(BUILD)/test/libEXTRA.so

# named SOURCES,OUTPUT: the outputs share a folder, so a name must be unique across test/.
named = $(patsubst %.c,$(BUILD)/$(2),$(notdir $(wildcard test/$(1).c)))
UNIT_TESTS := $(call named,*/unit/*,unit/%)
TEST_PROGRAMS := $(call named,*/programs/*,test/%)
TEST_LIBRARIES := $(call named,*/libraries/*,test/lib%.so)
FUZZERS := $(call named,fuzz/*,fuzzers/%)

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 30
DIFFERENTIAL_SEEDS ?= 1000
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all

define link_test
@mkdir -p $(@D) $(BUILD)/obj/$(<D)
$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(TEST_FLAGS) -MMD -MP -MF $(BUILD)/obj/$(<:.c=.d) \
	$(ALL_LDFLAGS) $< $(filter %.o,$^) $(filter %.a,$^) $(LDLIBS) -o $@
endef

# A dependency file may still name a source that has moved.
test/%.c: ;

.SECONDEXPANSION:
$(UNIT_TESTS): $(BUILD)/unit/%: $$(wildcard test/*/unit/$$*.c) $(CORE)
	$(link_test)

$(TEST_PROGRAMS): $(BUILD)/test/%: $$(wildcard test/*/programs/$$*.c)
	$(link_test)

$(TEST_LIBRARIES): TEST_FLAGS += -shared
$(TEST_LIBRARIES): LDLIBS += -ldl
$(TEST_LIBRARIES): $(BUILD)/test/lib%.so: $$(wildcard test/*/libraries/$$*.c)
	$(link_test)

$(BUILD)/fuzzers/%: TEST_FLAGS += -fsanitize=fuzzer
$(FUZZERS): $(BUILD)/fuzzers/%: test/fuzz/%.c $(CORE)
	$(link_test)

.PHONY: test test-build unit-tests unit-tests-asan unit-tests-tsan fuzzers fuzz-build fuzz lint
.PHONY: shim-asan test-differential test-relay-differential test-cpython test-heavy test-systems bench-relay

test:
	BUILD=$(BUILD) scripts/run-tests

# Expanded late, so that any fragment can add to TEST_TARGETS.
test-build: all $(TEST_PROGRAMS) $(TEST_LIBRARIES) $$(TEST_TARGETS)

unit-tests: $(UNIT_TESTS)
fuzzers: $(FUZZERS)

unit-tests-asan:
	$(MAKE) BUILD=$(BUILD)/asan CFLAGS='$(SANITIZE)' unit-tests

# ThreadSanitizer is for the unit tests with "thread" in their file's name.
unit-tests-tsan:
	$(MAKE) BUILD=$(BUILD)/tsan CFLAGS='-O1 -g -fsanitize=thread' \
		$(call named,*/unit/*thread*,tsan/unit/%)

fuzz-build:
	$(MAKE) BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' fuzzers

fuzz: fuzz-build
	BUILD=$(BUILD) scripts/fuzz $(FUZZ_SECONDS)

lint:
	scripts/lint

shim-asan:
	$(MAKE) BUILD=$(BUILD)/asan CFLAGS='$(SANITIZE)' $(BUILD)/asan/libbwthrottle.so

# Needs `scripts/install-packages optional-cpython`.
test-cpython: $(BUILD)/libbwthrottle.so
	BUILD=$(BUILD) test/heavy/cpython

# Not from Debian, which lacks Playwright, and whose modules install only beside its own nodejs.
$(BUILD)/npm/node_modules: test/heavy/package.json
	install -D -m 644 -t $(@D) $<
	npm install --prefix $(@D) --ignore-scripts --no-audit --no-fund
	touch $@

# Needs `scripts/install-packages tests optional-heavy`, and npm.
test-heavy: test-build $(if $(shell command -v npm),$(BUILD)/npm/node_modules)
	BUILD=$(BUILD) bats --timing --print-output-on-failure test/heavy

test-differential: all $(BUILD)/test/random_calls
	BUILD=$(BUILD) DIFFERENTIAL_SEEDS=$(DIFFERENTIAL_SEEDS) BATS_TEST_TIMEOUT=86400 \
		bats test/shim/differential.bats

test-relay-differential: test-build
	BUILD=$(BUILD) DIFFERENTIAL_SEEDS=$(DIFFERENTIAL_SEEDS) STORM_CONNECTIONS=20000 \
		BATS_TEST_TIMEOUT=86400 bats --print-output-on-failure \
		--filter 'whatever reaches|storm of signals that|interrupts them' \
		test/relay/differential.bats test/relay/network_users.bats test/relay/kernels.bats

# Installs what it needs. SYSTEMS chooses among those of docs/systems.md.
test-systems:
	scripts/install-packages tests optional-systems
	BUILD=$(BUILD) scripts/systems/run $(SYSTEMS)

bench-relay: all $(BUILD)/test/peer $(BUILD)/test/relay_load $(BUILD)/test/udp_load
	@BUILD=$(BUILD) scripts/bench-relay

$(call named,shim/programs/*,test/%): LDLIBS += -ldl -lrt
$(BUILD)/unit/bpf $(BUILD)/fuzzers/bpf: $(BUILD)/obj/shim/sys/bpf.o
$(BUILD)/test/relay_load $(BUILD)/test/relay_storm: TEST_FLAGS += -static
$(BUILD)/unit/auto_link $(BUILD)/unit/auto_foreign: LDLIBS += -lm
