# make bench [ROWS="accuracy memory"] [SHORT=1]   measures, and keeps the results in build/bench
# make bench-docs                                 puts those results into docs/performance.md
# make bench-auto [CELLS='cubic,down,* bbr,*']    measures --rate auto on the home link, as root
#                 [RUNS=3] [RECORDINGS=FOLDER]    several times, and also on a cellular link
# make bench-auto-docs                            puts those results into docs/performance/auto.md

BENCH_PROGRAMS := $(patsubst scripts/%.c,$(BUILD)/%,$(wildcard scripts/bench/*.c))
BENCH := BUILD=$(BUILD) python3 -B scripts/bench

$(BENCH_PROGRAMS): LDLIBS += -ldl
$(BUILD)/bench/nothing: TEST_FLAGS += -static
$(BENCH_PROGRAMS): $(BUILD)/%: scripts/%.c
	$(link_test)

TEST_TARGETS += $(BENCH_PROGRAMS)

.PHONY: bench-latency bench-netem bench bench-docs bench-programs
bench-programs: $(BENCH_PROGRAMS)

bench: all $(BENCH_PROGRAMS)
	@$(BENCH)/run.py $(if $(SHORT),--short) $(ROWS)

bench-docs:
	$(BENCH)/publish.py docs/performance.md

bench-latency: all $(BENCH_PROGRAMS)
	@$(BENCH)/latency.py

# Needs `scripts/install-packages optional-systems`.
bench-netem: all $(BENCH_PROGRAMS)
	@$(BENCH)/netem.py

# Needs `scripts/install-packages optional-heavy`.
.PHONY: bench-sharing
bench-sharing: test-build
	@$(BENCH)/sharing.py $(ROWS)

.PHONY: bench-auto bench-auto-stock bench-auto-docs
bench-auto: all $(BENCH_PROGRAMS)
	@set -f; $(BENCH)/auto_run.py $(CELLS)

# Needs `scripts/install-packages optional-systems`.
bench-auto-stock: all $(BENCH_PROGRAMS)
	@$(BENCH)/auto_stock.py

bench-auto-docs:
	$(BENCH)/auto_publish.py docs/performance/auto.md docs/auto.svg
