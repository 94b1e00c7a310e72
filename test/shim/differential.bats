# Random sequences of socket calls. `make test-differential` tries many more seeds.

load ../support/helpers

@test "random calls give the same bytes and errors with a limit as without" {
    # From a limit that cuts every call to one that the fast path mostly serves.
    local seed limits=('2M 512' '4M 4096' '1M 20000' '8M 30000' '50M 50ms') rate burst
    cd "$BATS_TEST_TMPDIR"
    for ((seed = 0; seed < ${DIFFERENTIAL_SEEDS:-25}; seed++)); do
        read -r rate burst <<<"${limits[seed % ${#limits[@]}]}"
        export CHECK_SEED=$seed
        "$PROGRAMS/random_calls" >expected || fail "seed $seed, no limit: $(tail expected)"
        limited "$rate" BWTHROTTLE_BURST="$burst" "$PROGRAMS/random_calls" >actual || true
        diff expected actual || fail "CHECK_SEED=$seed at $rate with a burst of $burst"
    done
}
