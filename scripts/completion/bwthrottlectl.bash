# Bash completion for bwthrottlectl.

_bwthrottlectl() {
    # shellcheck disable=SC2034 # _init_completion sets them all
    local cur prev words cword split i choices=
    local -a operands=()
    _init_completion -s -n : || return

    if [[ $prev == --password-file || $prev == --scenario || $prev == --state-dir ]]; then
        _filedir
        return
    fi
    if [[ $prev == --user ]]; then
        mapfile -t COMPREPLY < <(compgen -u -- "$cur")
        return
    fi
    case $prev in
    --network) choices='3g cable dialup dsl edge fast-4g off slow-4g' ;;
    --priority) choices='high low normal' ;;
    --fault) choices='close: none refuse reset slice: slow-close: stall' ;;
    --quota-direction) choices='both down up' ;;
    --quota-device) choices=$(ls /sys/class/net) ;;
    esac
    if [[ $choices ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$cur")
        return
    fi
    for ((i = 1; i < cword; i++)); do
        case ${words[i]} in
        --*=* | --all | --json | --prometheus | --quiet | --) ;;
        --* | -[rud]) ((i++)) ;;
        [!-]*) operands+=("${words[i]}") ;;
        esac
    done
    # The value of any other flag is free text.
    [[ $i == "$cword" && ${words[cword]} != --*=* ]] || return

    if [[ $cur == -* ]]; then
        case ${operands[0]-} in
        '') choices='--help --version' ;;
        list | status) choices='--json --prometheus' ;;
        peers) choices=--json ;;
        set) choices='--auto-delay --auto-max --auto-min --burst --down --jitter --job --latency --loss
            --fault --fault-share --match
            --network --network-seed --per-client --per-conn --per-host --priority --quiet --quota
            --quota-device --quota-direction --quota-reset --quota-used --rate --up --weight' ;;
        offline | online | reset | unset) choices=--match ;;
        play) choices=--scenario ;;
        top) choices=--all ;;
        traffic) choices='--json --seconds' ;;
        fleet) choices='--group --host --password-file --rate --redis --set-rate' ;;
        esac
        choices+=' --state-dir --user'
    elif ((${#operands[@]} == 0)); then
        choices='fleet list offline online pause peers play remove reset resume set status top traffic unset'
    elif [[ ${#operands[@]} == 1 && ${operands[0]} != list && ${operands[0]} != traffic ]]; then
        choices=$(bwthrottlectl list 2>/dev/null | awk 'NR > 1 && $1 ~ /^[A-Za-z0-9_.-]+$/ { print $1 }')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$cur")
}

complete -F _bwthrottlectl bwthrottlectl
