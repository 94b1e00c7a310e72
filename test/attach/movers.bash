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

# sum_of SECONDS NAME...: sets SUM to their rates together.
sum_of() {
    local name
    measure "$@"
    SUM=0
    for name in "${@:2}"; do SUM=$((SUM + RATES[$name])); done
}

# assert_held NAME... RATE: they share it. A connection that ran at full speed first loses packets,
# and then makes up for the wait, so this lets up to eight seconds go by until it has settled.
assert_held() {
    local rate=${*: -1} names=("${@:1:$#-1}") tries
    for ((tries = 0; tries < 8; tries++)); do
        sum_of 1 "${names[@]}"
        ((SUM * 10 < rate * 9 || SUM * 10 > rate * 11)) || break
    done
    sum_of 4 "${names[@]}"
    assert_rate_near "$SUM" "$rate" "the rate of ${names[*]}"
}
