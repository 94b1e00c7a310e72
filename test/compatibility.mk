DIFFERENTIAL_SEEDS ?= 1000

.PHONY: test-differential
test-differential: all $(BUILD)/test/random_calls
	BUILD=$(BUILD) DIFFERENTIAL_SEEDS=$(DIFFERENTIAL_SEEDS) BATS_TEST_TIMEOUT=86400 \
		bats test/differential.bats
