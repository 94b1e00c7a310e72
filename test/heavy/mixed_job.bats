# One script of every kind of program, run by an ordinary user with no --engine.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

export BATS_TEST_TIMEOUT=300
load ../support/helpers
load ../support/servers

RATE=409600

start_postgres() {
    local bin=(/usr/lib/postgresql/*/bin)
    [[ -x ${bin[0]}/initdb ]] || skip "PostgreSQL is not installed"
    "${AS_NOBODY[@]}" "${bin[0]}/initdb" -A trust -U test --no-sync database >/dev/null
    background "${AS_NOBODY[@]}" "${bin[0]}/postgres" -D database -h 127.0.0.1 -p "$1" -k "$PWD" 2>/dev/null
    await psql -qh 127.0.0.1 -p "$1" -U test postgres \
        -c 'create table t as select repeat(md5(i::text), 32) from generate_series(1, 5000) i' 2>/dev/null
}

# Each server is behind the meter, on the port that the job's variable names.
setup() {
    need_root
    need pg_dump restic rclone rsync ssh php ping sudo jq
    php -m | grep -qx curl || skip "PHP has no curl"
    open_directory "$BUILD"/bwthrottle* "$BUILD"/libbwthrottle*.so
    cd "$OPEN_DIR" || return
    need_relay
    random_file original 5M
    local postgres rest pairs=() name
    postgres=$(free_port) rest=$(free_port)
    start_postgres "$postgres"
    background rclone -q --config /dev/null serve restic --addr "127.0.0.1:$rest" repository
    start_peer http "$PWD"
    local -A behind=([PGPORT]=$postgres [REST_PORT]=$rest [HTTP_PORT]=$PORT)
    prepare_sshd
    background "${SSHD[@]}" 2>/dev/null
    behind[SSH_PORT]=$PORT
    chown 65534 key
    for name in "${!behind[@]}"; do
        await_port "${behind[$name]}"
        declare -gx "$name=$(free_port)"
        pairs+=("${!name}:${behind[$name]}")
    done
    export HOME=$PWD RESTIC_PASSWORD=test BWTHROTTLE__DIRECTORY=$PWD
    restic -q --no-cache -r "rest:http://127.0.0.1:$rest/" init
    background "$PYTHON" -S "$BATS_TEST_DIRNAME/meter.py" rates "${pairs[@]}"
    METER=$PID
    await_port "$SSH_PORT"
    printf '%s\n' 'Defaults !fqdn, !syslog' 'nobody ALL=(root) NOPASSWD: /usr/bin/id' >sudoers
    chmod 440 sudoers
    cat >job <<'EOF'
step() { name=$1; shift; "$@" >"$name.out" || echo "$name failed"; }
step dump pg_dump -h 127.0.0.1 -U test postgres &
step restic nice restic -q --no-cache -r "rest:http://127.0.0.1:$REST_PORT/" backup original &
step rsync rsync -e "ssh -q -F none -i key -p $SSH_PORT -o BatchMode=yes -o StrictHostKeyChecking=no \
    -o UserKnownHostsFile=/dev/null" original "root@127.0.0.1:$PWD/synced" &
step php php -r 'exit(curl_exec(curl_init("http://127.0.0.1:$argv[1]/original")) ? 0 : 1);' "$HTTP_PORT" &
step ping ping -qc 1 127.0.0.1
step sudo sudo -n /usr/bin/id -u
wait
EOF
}

# run_job FLAG...
run_job() {
    run -0 unshare -m sh -c 'mount --bind sudoers /etc/sudoers && exec "$@"' - \
        "${AS_NOBODY[@]}" ./bwthrottle --log-file log "$@" sh job
}

assert_every_step_succeeded() {
    assert_output ""
    cmp original synced
    cmp original php.out
    assert_equal "$(grep -c '^[0-9a-f]\{1024\}$' dump.out)" 5000
    assert_equal "$(<sudo.out)" 0
    grep -q ' 0% packet loss' ping.out
    run -0 cut -d '"' -f 2 log
    assert_output --regexp $'^[/a-z]*ping\n[/a-z]*sudo$'
}

assert_within_3_percent() {
    local up down
    kill "$METER"
    wait "$METER"
    read -r up down <rates
    echo "# up $((up * 1000 / RATE)), down $((down * 1000 / RATE)) thousandths of the limit" >&3
    assert_between "$up" $((RATE * 97 / 100)) $((RATE * 103 / 100)) "the rate up"
    assert_between "$down" $((RATE * 97 / 100)) $((RATE * 103 / 100)) "the rate down"
}

@test "pg_dump, restic, rsync over ssh, PHP's curl, ping and sudo hold one limit" {
    run_job --rate "$RATE"
    assert_every_step_succeeded
    assert_within_3_percent
}

@test "so they do with the whole job under the relay" {
    run_job --rate "$RATE" --engine relay
    assert_every_step_succeeded
    assert_within_3_percent
}

@test "they share one quota" {
    need_ctl
    background "${AS_NOBODY[@]}" ./bwthrottle --pool job --rate 4M --quota 100MB sleep 300
    await "${AS_NOBODY[@]}" ./bwthrottlectl status job
    run_job --pool job
    assert_every_step_succeeded
    run -0 "${AS_NOBODY[@]}" ./bwthrottlectl status job --json
    local payload=$((3 * 5 * 1024 * 1024 + 5000 * 1025))
    # pg_dump's catalogue comes on top. One step that was missed, or counted twice, is a quarter.
    assert_between "$(jq .quota.used <<<"$output")" "$payload" $((payload * 105 / 100)) "the quota used"
}
