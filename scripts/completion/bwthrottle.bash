# Bash completion for bwthrottle.

_bwthrottle() {
    # shellcheck disable=SC2034 # _init_completion sets them all
    local cur prev words cword split i choices=
    local switches='--disable --explain --help --progress --version'
    local valued='--attach --auto-delay --auto-max --auto-min
        --burst --config --down --engine --except --io-uring --jitter --latency --loss --network --network-seed
        --fault --fault-share --only --scenario --trace-down --trace-up
        --log --log-file --per-client --per-conn --per-host --priority --weight
        --pool --profile --quota --quota-device --quota-direction --quota-rate --quota-reset
        --rate --rcvbuf --retry-capacity --retry-cost --retry-refill
        --retry-regeneration --retry-success-reward --retry-timeout-cost --retry-window --rules
        --schedule --state-dir --stats --summary --up --user'
    _init_completion -s -n : || return

    for ((i = 1; i <= cword; i++)); do
        if [[ ${words[i]} != -* || ${words[i - 1]} == -- ]]; then
            _bwthrottle_command "$i"
            return
        fi
        [[ ${words[i]} != -[rud] && " $valued " != *[[:space:]]"${words[i]}"[[:space:]]* ]] || ((i++))
    done

    case $prev in
    --rate | --up | --down | -[rud]) choices=auto ;;
    --attach) choices="machine $(systemctl list-units --type=service --state=running --plain --no-legend \
        2>/dev/null | awk '$1 ~ /^[A-Za-z0-9_.@:-]+$/ { print $1 }')" ;;
    --engine) choices='auto preload relay' ;;
    --fault) choices='close: refuse reset slice: slow-close: stall' ;;
    --except | --only) choices='lan loopback tcp udp' ;;
    --io-uring) choices='allow refuse' ;;
    --log) choices='debug error info off warn' ;;
    --network) choices='3g cable dialup dsl edge fast-4g list slow-4g' ;;
    --priority) choices='high low normal' ;;
    --quota-direction) choices='both down up' ;;
    --quota-device) choices=$(ls /sys/class/net) ;;
    --user) choices=$(compgen -u) ;;
    --rcvbuf) choices='auto keep' ;;
    --pool) choices=$(bwthrottlectl list 2>/dev/null | awk 'NR > 1 && $1 ~ /^[A-Za-z0-9_.-]+$/ { print $1 }') ;;
    --profile) choices=$(LC_ALL=C sed -n 's/^[^[:alnum:]#;]*\[ *\([A-Za-z0-9_.-]*\) *\].*/\1/p' \
        "${XDG_CONFIG_HOME:-$HOME/.config}/bwthrottle/config" 2>/dev/null) ;;
    --config | --log-file | --scenario | --trace-down | --trace-up | --state-dir | --stats | --summary)
        _filedir
        return
        ;;
    *) [[ $cur != -* ]] || choices="$switches $valued" ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$cur")
}

# Hands over to the completion of the command at words[$1]. Bash splits words at = and :, and
# _command_offset counts the pieces.
_bwthrottle_command() {
    local before offset=0
    printf -v before %s "${words[@]:0:$1}"
    while [[ $before ]] && ((offset < COMP_CWORD)); do
        before=${before#"${COMP_WORDS[offset++]}"}
    done
    _command_offset "$offset"
}

complete -F _bwthrottle bwthrottle
