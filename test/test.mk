# Wildcards find the tests. One that needs more says so in its own fragment:
#
#   $(BUILD)/test/NAME: LDLIBS += -luring
#   $(BUILD)/test/NAME: TEST_FLAGS += -static
#   $(BUILD)/unit/NAME: $(BUILD)/obj/cli/EXTRA.o
#   TEST_TARGETS += $(BUILD)/test/libEXTRA.so

named = $(patsubst test/$(1)/%.c,$(BUILD)/$(2)/%,$(wildcard test/$(1)/*.c))
UNIT_TESTS := $(call named,unit,unit)
TEST_PROGRAMS := $(call named,programs,test)
FUZZERS := $(call named,fuzz,fuzzers)

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 30
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all

define link_test
@mkdir -p $(@D) $(BUILD)/obj/$(<D)
$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(TEST_FLAGS) -MMD -MP -MF $(BUILD)/obj/$(<:.c=.d) \
	$(ALL_LDFLAGS) $(filter %.c %.o,$^) $(filter %.a,$^) $(LDLIBS) -o $@
endef

$(BUILD)/unit/%: test/unit/%.c $(CORE)
	$(link_test)

$(BUILD)/test/%: test/programs/%.c
	$(link_test)

$(BUILD)/fuzzers/%: TEST_FLAGS += -fsanitize=fuzzer
$(BUILD)/fuzzers/%: test/fuzz/%.c $(CORE)
	$(link_test)

.PHONY: test test-build unit-tests unit-tests-asan unit-tests-tsan fuzzers fuzz-build fuzz lint

test:
	BUILD=$(BUILD) scripts/run-tests

# Expanded late, so that fragments included after this one can add to TEST_TARGETS.
.SECONDEXPANSION:
test-build: all $(TEST_PROGRAMS) $$(TEST_TARGETS)

unit-tests: $(UNIT_TESTS)
fuzzers: $(FUZZERS)

unit-tests-asan:
	$(MAKE) BUILD=$(BUILD)/asan CFLAGS='$(SANITIZE)' unit-tests

# ThreadSanitizer is for the unit tests with "thread" in their file's name.
unit-tests-tsan:
	$(MAKE) BUILD=$(BUILD)/tsan CFLAGS='-O1 -g -fsanitize=thread' \
		$(patsubst test/%.c,$(BUILD)/tsan/%,$(wildcard test/unit/*thread*.c))

fuzz-build:
	$(MAKE) BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' fuzzers

fuzz: fuzz-build
	BUILD=$(BUILD) scripts/fuzz $(FUZZ_SECONDS)

lint:
	scripts/lint
