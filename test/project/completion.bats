# Completion as typed into real interactive shells.

load ../support/helpers

setup() {
    export BWTHROTTLE_STATE_DIR=$BATS_TEST_TMPDIR
    need script zsh
    [[ -e /usr/share/bash-completion/bash_completion ]] || skip "bash-completion is not installed"
    cd "$BATS_TEST_TMPDIR" || return
    PATH=$BUILD:$PATH
    # In both shells, Tab is made to insert every match.
    cat >bashrc <<'END'
. /usr/share/bash-completion/bash_completion
. "$ROOT/scripts/completion/bwthrottle.bash"
. "$ROOT/scripts/completion/bwthrottlectl.bash"
complete -W 'inner' wrapped
bind '"\t": insert-completions'
END
    cat >.zshrc <<'END'
fpath=($ROOT/scripts/completion ${(M)fpath:#*/Completion(|/Base|/Unix|/Zsh)})
autoload -U compinit && compinit -u
_wrapped() { compadd inner }
compdef _wrapped wrapped
_insert_all() { _main_complete; compstate[insert]=all }
zle -C insert-all complete-word _insert_all
bindkey -e
bindkey '^I' insert-all
END
}

teardown() {
    [[ -z ${POOL-} ]] || "$BUILD/bwthrottlectl" remove "$POOL"
}

# complete_in SHELL LINE...: prints each line as it stands after a Tab.
complete_in() {
    local shell='bash --rcfile bashrc -i'
    [[ $1 == bash ]] || shell='zsh -d -i'
    rm -f completed
    { printf '%s\t\001>>completed echo \n' "${@:2}" && echo exit; } |
        HOME=$PWD ZDOTDIR=$PWD TERM=vt100 script -qec "$shell" /dev/null >terminal
    cat completed
}

# assert_completes TYPED RESULT [TYPED RESULT]...
assert_completes() {
    local shell typed=() results=()
    while (($#)); do
        typed+=("$1") results+=("$2")
        shift 2
    done
    for shell in bash zsh; do
        assert_equal "$shell: $(complete_in $shell "${typed[@]}")" "$shell: $(printf '%s\n' "${results[@]}")"
    done
}

long_flags() {
    grep -oE -- '--[a-z][a-z-]*' | sort -u
}

# assert_offers_the_flags_of_help COMMAND LINE...
assert_offers_the_flags_of_help() {
    local shell documented
    documented=$("$1" --help | grep -oE '^ +(-., )?--[a-z-]+' | long_flags)
    assert [ "$(wc -l <<<"$documented")" -gt 5 ]
    for shell in bash zsh; do
        assert_equal "$shell: $(complete_in $shell "${@:2}" | long_flags)" "$shell: $documented"
    done
}

@test "bwthrottle's completion offers exactly the flags in its help" {
    assert_offers_the_flags_of_help bwthrottle 'bwthrottle --'
}

@test "bwthrottlectl's completion offers exactly the commands and flags in its help" {
    local commands shell
    commands=$(bwthrottlectl --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]\+\) .*/\1/p' | sort)
    for shell in bash zsh; do
        assert_equal "$(complete_in $shell 'bwthrottlectl ' | tr ' ' '\n' | tail -n +2 | sort)" "$commands"
    done
    assert_offers_the_flags_of_help bwthrottlectl 'bwthrottlectl --' 'bwthrottlectl play job --' \
        'bwthrottlectl '{status,set,fleet,top}' pool --' 'bwthrottlectl traffic --'
}

@test "a flag's value is completed, after a space or an equals sign" {
    touch totals.jsonl
    mkdir bwthrottle
    printf '\xef\xbb\xbf[ backup ]\r\n# [bare]\r\n' >bwthrottle/config
    XDG_CONFIG_HOME=$PWD assert_completes \
        'bwthrottle --profile ba' 'bwthrottle --profile backup' \
        'bwthrottlectl set pool --network sl' 'bwthrottlectl set pool --network slow-4g' \
        'bwthrottlectl set pool --fault ref' 'bwthrottlectl set pool --fault refuse' \
        'bwthrottlectl set pool --quota-direction d' 'bwthrottlectl set pool --quota-direction down' \
        'bwthrottle --engine rel' 'bwthrottle --engine relay' \
        'bwthrottle -r 1M --log=deb' 'bwthrottle -r 1M --log=debug' \
        'bwthrottle --stats tot' 'bwthrottle --stats totals.jsonl' \
        'bwthrottlectl fleet pool --password-file tot' 'bwthrottlectl fleet pool --password-file totals.jsonl'
}

@test "the command is completed after the flags, and then its own arguments" {
    assert_completes \
        'bwthrottle --progress -r 1M sha256s' 'bwthrottle --progress -r 1M sha256sum' \
        'bwthrottle -r 1M:2M --pool=x wrapped in' 'bwthrottle -r 1M:2M --pool=x wrapped inner' \
        'bwthrottle --up 1M -- wrapped in' 'bwthrottle --up 1M -- wrapped inner'
}

@test "the names of running pools are completed" {
    POOL=completion-$SRANDOM-whole
    bwthrottlectl set "$POOL" --rate 1M
    assert_completes \
        "bwthrottlectl pause ${POOL%whole}" "bwthrottlectl pause $POOL" \
        "bwthrottle --pool ${POOL%whole}" "bwthrottle --pool $POOL"
}
