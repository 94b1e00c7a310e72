#!/usr/bin/env bats
# bwthrottlectl list as JSON and as metrics, and --user.

load ../support/helpers
load ../support/ctl

setup() {
    use_own_pools
}

# Each family is announced once and before its samples, which follow the grammar and never repeat.
assert_valid_metrics() {
    local metrics=$1
    run -1 grep -avE '^(# (HELP|TYPE) .+|[a-z_]+\{([a-z]+="([^"\\]|\\["n\\])*",?)+\} ([0-9.]+|\+Inf))$' <<<"$metrics"
    awk '/^# TYPE/ { family = $3; if (announced[family]++) exit 1 }
        /^[a-z]/ { sub(/ [^ ]*$/, ""); if (index($0, family "{") != 1 || seen[$0]++) exit 1 }' <<<"$metrics"
    if command -v promtool >/dev/null; then promtool check metrics <<<"$metrics"; fi
}

# Sets FILE to that of the pool "job", which belongs to nobody.
make_nobodys_pool() {
    need_root
    need setpriv
    open_directory "$CTL"
    export BWTHROTTLE__DIRECTORY=$OPEN_DIR
    "${AS_NOBODY[@]}" "$OPEN_DIR/bwthrottlectl" set job --rate 1M
    FILE=$OPEN_DIR/bwthrottle-65534-job/pool
}

@test "list --json is one array of every pool's status, also of none or beside a damaged one" {
    run -0 "$CTL" list --json
    assert_output "[]"
    "$CTL" set first -r 1M
    "$CTL" set damaged -r 1M
    member second BWTHROTTLE_RULES=lan=5k sleep 60
    truncate -s 100 ./*damaged/pool
    run -1 --separate-stderr "$CTL" list --json
    assert_equal "$(jq -c '.[]' <<<"$output")" "$(field first . && field second .)"
}

@test "list --prometheus has every pool's samples in one valid document" {
    member first BWTHROTTLE_RULES='lan=5k;lan=6k' BWTHROTTLE_QUOTA=1G BWTHROTTLE_LOG=off sleep 60
    "$CTL" set second -r 1M
    member_named second $'a"}\\\n\xff'
    run -0 "$CTL" list --prometheus
    assert_equal "$(sort <<<"$output")" \
        "$({ "$CTL" status first --prometheus && "$CTL" status second --prometheus; } | sort -u)"
    assert_valid_metrics "$output"
}

@test "root lists, reads and changes another user's pools, and what it makes is that user's" {
    make_nobodys_pool
    run -0 "$CTL" list
    assert_output ""
    "$CTL" set job --user nobody --up 2M
    "$CTL" --user 65534 set other --rate 3M
    run -0 "${AS_NOBODY[@]}" "$OPEN_DIR/bwthrottlectl" list --json
    assert_equal "$(jq -c 'map(.up.limit)' <<<"$output")" "[2097152,3145728]"
    run -0 "$CTL" list --user nobody --prometheus
    assert_line 'bwthrottle_processes{pool="job",user="nobody"} 0'
    run -2 "$CTL" list --user no-such-user
    assert_output --partial 'no user "no-such-user"'
    run -1 "${AS_NOBODY[@]}" "$OPEN_DIR/bwthrottlectl" list --user root
    assert_output --partial "only root"
}

@test "a link in another user's pool does not lead root to a file of its own" {
    make_nobodys_pool
    "$CTL" set mine --rate 1M
    ln -sf "$OPEN_DIR/bwthrottle-0-mine/pool" "$FILE"
    run -1 "$CTL" set job --user nobody --rate 5k
    assert_output --partial "symbolic link"
    holds mine '.up.limit == 1048576'
}

@test "whatever another user's pool holds, the documents stay valid" {
    make_nobodys_pool
    # The first bytes make it a pool, and keep it.
    head -c $(($(stat -c %s "$FILE") - 24)) /dev/urandom |
        dd of="$FILE" oflag=seek_bytes seek=24 conv=notrunc status=none
    # These say which features it requires: all that this release knows.
    printf '\14\0\0\0\0\0\0\0' | dd of="$FILE" oflag=seek_bytes seek=720896 conv=notrunc status=none
    "$CTL" list --user nobody --json | jq -e '.[0].pool == "job"'
    run -0 "$CTL" list --user nobody --prometheus
    assert_valid_metrics "$output"
    run -0 "$CTL" status job --user nobody
    refute_output --regexp $'[\x01-\x09\x0b-\x1f]'
}
