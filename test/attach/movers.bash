# Endless transfers between two movers (mover.py), and their rates: load it after helpers.bash.

MOVER=("$PYTHON" "${BASH_SOURCE[0]%/*}/mover.py")
# Goes before the command of the end that is under test.
NEAR=()

# flow NAME down|up tcp|udp [HOST [COUNT]]: sets PID to the near end, which connects if it is TCP.
# The file NAME counts what is received, and NAME.sender the sender's connections that have ended.
flow() {
    local receiver=("${MOVER[@]}" "$1" receive "$3") sender=("${MOVER[@]}" "$1.sender" send "$3")
    local near_pid
    PORT=$(free_port)
    local address=("${4:-127.0.0.1}" "$PORT" "${5:-1}")
    if [[ $2 == up ]]; then
        background "${receiver[@]}" listen "${address[@]}"
        await test -e "$1"
        background "${NEAR[@]}" "${sender[@]}" connect "${address[@]}"
    elif [[ $3 == tcp ]]; then
        background "${sender[@]}" listen "${address[@]}"
        await test -e "$1.sender"
        background "${NEAR[@]}" "${receiver[@]}" connect "${address[@]}"
    else
        background "${NEAR[@]}" "${receiver[@]}" listen "${address[@]}"
        near_pid=$PID
        await test -e "$1"
        background "${sender[@]}" connect "${address[@]}"
        PID=$near_pid
    fi
    await test -e "$1" -a -e "$1.sender"
}

received() {
    cut -d' ' -f2 "$1"
}

# measure SECONDS NAME...: sets RATES[NAME], in bytes a second.
measure() {
    local name then_ms then_bytes now_ms now_bytes
    local -A before
    declare -gA RATES
    for name in "${@:2}"; do before[$name]=$(<"$name"); done
    sleep "$1"
    for name in "${@:2}"; do
        read -r then_ms then_bytes _ <<<"${before[$name]}"
        read -r now_ms now_bytes _ <"$name"
        ((now_ms > then_ms)) || fail "$name has stopped" || return
        RATES[$name]=$(((now_bytes - then_bytes) * 1000 / (now_ms - then_ms)))
    done
}

# Far beyond any limit in these tests.
is_unlimited() {
    measure 0.3 "$1"
    ((RATES[$1] > 5000000))
}

# is_below NAME RATE
is_below() {
    measure 0.5 "$1"
    ((RATES[$1] < $2))
}

# assert_held NAME RATE: once what was in its buffers has gone.
assert_held() {
    await is_below "$1" $(($2 * 3 / 2))
    measure 3 "$1"
    assert_rate_near "${RATES[$1]}" "$2" "the rate of $1"
}
