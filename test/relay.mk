$(BUILD)/test/relay_load: TEST_FLAGS += -static

.PHONY: bench-relay
bench-relay: $(BUILD)/bwthrottle $(BUILD)/test/peer $(BUILD)/test/relay_load
	@BUILD=$(BUILD) scripts/bench-relay
