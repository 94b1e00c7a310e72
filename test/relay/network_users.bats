#!/usr/bin/env bats
# A slow network as its users meet it: real programs, the settings, and bwthrottlectl.
# shellcheck disable=SC2153 # start_peer sets PORT

load ../support/helpers
load ../support/servers
load helpers

launch() {
    "${AS_USER[@]}" "$STAGE/bwthrottle" "$@"
}

ctl() {
    "${AS_USER[@]}" "$STAGE/bwthrottlectl" "$@"
}

with_library() {
    "${AS_USER[@]}" env LD_PRELOAD="$STAGE/libbwthrottle.so" "$@"
}

# start_member POOL FLAG...: a job that waits, and is in the pool by then.
start_member() {
    need_ctl
    background "${AS_USER[@]}" "$STAGE/bwthrottle" --pool "$@" sh -c 'echo >ready; exec sleep 60'
    await test -e ready
}

# assert_trips SECONDS COUNT: of 200 ms each.
assert_trips() {
    assert_time "$(awk "BEGIN { print int($1 * 1000) }")" $(($2 * 200)) $(($2 * 200 + 120))
}

@test "curl's connect, its TLS handshake and its request take their real round trips" {
    need openssl
    random_file file 1K
    prepare_caddy # for its certificate
    background openssl s_server -quiet -WWW -accept "127.0.0.1:$PORT" -cert cert.pem -key key.pem
    await grep -qs ":$(printf %04X "$PORT") 0*:0000 0A" /proc/net/tcp
    local version connect secure total
    for version in 1.3:1 1.2:2; do
        read -r connect secure total < <(launch --latency 200ms curl -ksSfo copy \
            --tls-max "${version%:*}" -w '%{time_connect} %{time_appconnect} %{time_total}\n' \
            --resolve "localhost:$PORT:127.0.0.1" "https://localhost:$PORT/file")
        cmp file copy
        assert_trips "$connect" 1
        assert_trips "$secure" $((1 + ${version#*:}))
        assert_trips "$total" $((2 + ${version#*:}))
    done
}

@test "HTTP/3 takes its round trips, and survives loss" {
    need caddy gtlsclient openssl
    random_file file 5K
    prepare_caddy
    background "${CADDY[@]}" 2>caddy.log
    await grep -qs "serving initial configuration" caddy.log
    chmod 777 copies
    timed launch --latency 200ms "${HTTP3_GET[@]}"
    cmp file copies/file
    assert_elapsed 400 950
    rm copies/file
    random_file file 200K
    launch --latency 10ms --loss 5% --network-seed 2 "${HTTP3_GET[@]}"
    cmp file copies/file
}

@test "a preset gives a Go client its rate and its latency" {
    need go
    GOCACHE=$BUILD/go-cache go build -o "$STAGE/fetch" "$ROOT/test/relay/fetch.go"
    serve_file 100K
    timed launch --network Slow-4G "$STAGE/fetch" get "$URL" copy 1
    cmp file copy.0
    assert_took_about $((300 + 460 + 75))
}

@test "Node fetches from its own server in two round trips" {
    need node
    run -0 launch --latency 200ms node -e '
        const http = require("http");
        const server = http.createServer((_, reply) => reply.end("hello")).listen(0, "127.0.0.1", () => {
            const began = Date.now();
            http.get({port: server.address().port, host: "127.0.0.1", agent: false}, reply => {
                console.log((Date.now() - began) / 1000);
                reply.resume().on("end", () => server.close());
            });
        });'
    assert_trips "$output" 2
}

@test "whatever reaches a peer without the relay reaches it over a slow network" {
    run -0 "${AS_USER[@]}" "$PYTHON" -BS "$STAGE/differential.py" "${FIRST_SEED:-1}" \
        "${DIFFERENTIAL_SEEDS:-16}" "$STAGE/bwthrottle" --latency 30ms --jitter 20ms --loss 0.5%
    echo "# $output" >&3
}

@test "with LD_PRELOAD alone the program is handed over, or the setting is refused by name" {
    serve_file 1K
    run -0 with_library BWTHROTTLE_LATENCY=200ms curl -sSfo copy -w '%{time_total}' "$URL"
    assert_trips "$output" 2
    run -125 with_library BWTHROTTLE_LOSS=1% BWTHROTTLE_ENGINE=preload true
    assert_output --partial "BWTHROTTLE_LOSS needs the relay"
    cp "$STAGE/libbwthrottle.so" .
    run -125 "${AS_USER[@]}" env LD_PRELOAD="$PWD/libbwthrottle.so" BWTHROTTLE_NETWORK=3g true
    assert_output --partial "BWTHROTTLE_NETWORK needs the relay"
}

@test "a pool's network holds for a job that only names the pool, but for that job's exceptions" {
    need_ctl
    local pool=network-$SRANDOM
    serve_file 1K
    ctl set "$pool" --quiet --latency 200ms
    run launch --pool "$pool" curl -sSfo copy -w '%{time_total}' "$URL"
    local total=$output
    run launch --pool "$pool" --except loopback curl -sSfo copy -w '%{time_total}' "$URL"
    local excepted=$output
    run launch --pool "$pool" --engine preload true
    local refusal="$status $output"
    run launch --pool "$pool" --latency 5ms true
    ctl remove "$pool"
    assert_output --partial "has a slow network too (latency 200 ms), which adds to this command's"
    assert_regex "$refusal" "^125 .*the pool's slow network needs the relay"
    assert_trips "$total" 2
    assert_trips "$excepted" 0
}

@test "a pool with a member outside the relay refuses latency and outages, and changes nothing" {
    local pool=network-$SRANDOM
    start_member "$pool" --rate 1M
    run -1 ctl set "$pool" --network 3g
    assert_output --regexp "(sh|sleep) \(pid $PID\) is in this pool without the relay"
    run -1 ctl offline "$pool"
    assert_equal "$(ctl status "$pool" --json | jq -c '[.network, .up.limit]')" "[null,1048576]"
}

@test "status and --explain show the network as set changes it" {
    local pool=network-$SRANDOM
    start_member "$pool" --network dsl --loss 1.5%
    run -0 ctl set "$pool" --jitter 2.5ms --up 1MB
    assert_output --partial "network is now dsl, latency 50 ms, jitter 2.5 ms, loss 1.5% (was dsl,"
    ctl offline "$pool"
    run -0 ctl status "$pool"
    assert_line "network   offline; dsl, latency 50 ms, jitter 2.5 ms, loss 1.5%"
    assert_equal "$(ctl status "$pool" --json | jq -c '[.up.limit, .down.limit, (.network | .offline, .preset, .latency_ms, .jitter_ms, .loss_percent, .seed)]')" \
        '[1000000,187500,true,"dsl",50,2.5,1.5,null]'
    run -0 ctl status "$pool" --prometheus
    assert_line "bwthrottle_loss_ratio{pool=\"$pool\"} 0.015"
    run -0 launch --pool "$pool" --explain
    assert_line --regexp "^network +offline; dsl, latency 50 ms"
    ctl online "$pool"
    ctl set "$pool" --quiet --network off
    assert_equal "$(ctl status "$pool" --json | jq -c '[.network, .down.limit]')" "[null,null]"
    run -2 ctl set "$pool" --loss 2
    assert_output --partial '--loss="2": without % it is ambiguous; write 2%'
}

@test "a profile's preset beats the rate and the latency of [default]" {
    printf '%s\n' '[default]' 'rate = 1M' 'latency = 1s' '[phone]' 'network = 3g' >config
    run -0 launch --config config --profile phone --explain
    assert_line --regexp '^down .*500 kbit/s'
    assert_line --regexp '^network +3g, latency 400 ms$'
}

@test "--network list has each preset's figures and source, and a rate of 3g gets a hint" {
    run -0 launch --network list
    assert_equal "${#lines[@]}" 8
    assert_line --regexp '^slow-4g +1600 kbit/s +750 kbit/s +150 ms +Chrome DevTools$'
    run -0 launch --rate 3g true
    assert_output --partial "3 GiB/s; for a 3G phone's link, use --network 3g"
}
