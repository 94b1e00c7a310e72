#!/usr/bin/env bats
# What an ordinary user's login session runs, with the system's own set-uid programs.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load ../support/helpers

setup() {
    need_root
    need setpriv ssh-agent su passwd
    need_relay
    [[ -g $(type -P ssh-agent) && -u $(type -P su) ]] || skip "ssh-agent and su have no privileges"
    grep -q 'NoNewPrivs:.0' /proc/self/status || skip "privileges cannot be gained"
    open_directory "$BUILD/bwthrottle" "$BUILD"/libbwthrottle*.so
    cd "$OPEN_DIR" || return
}

# in_session ENGINE SCRIPT
in_session() {
    "${AS_NOBODY[@]}" env HOME="$PWD" BWTHROTTLE__DIRECTORY="$PWD" \
        ./bwthrottle --engine "$1" --rate 1M bash -c "$2; exit"
}

@test "ssh-agent, su and passwd work without a warning" {
    local engine
    for engine in auto relay; do
        run -0 in_session $engine 'eval "$(ssh-agent -s -t 60 -a "$PWD/agent")" >/dev/null
            ssh-add -l; ssh-agent -k >/dev/null; su -s/bin/csh --version; passwd --status'
        refute_output --partial bwthrottle:
        assert_line -n 0 'The agent has no identities.'
        assert_line -n 2 --regexp '^nobody '
    done
}

@test "an agent that only hides itself from the relay gets none either" {
    cp "$(type -P ssh-agent)" .
    run -0 in_session relay 'eval "$(./ssh-agent -a "$PWD/agent")" >/dev/null; ssh-add -l; kill $SSH_AGENT_PID'
    assert_output 'The agent has no identities.'
}

@test "a command behind ssh-agent is not limited, and one line says so" {
    local engine
    for engine in auto relay; do
        run -0 in_session $engine 'ssh-agent -a "agent$$" sh -c "kill \$SSH_AGENT_PID"'
        assert_output --regexp '^bwthrottle: ".*ssh-agent" .*is not limited'
        assert_equal "${#lines[@]}" 1
    done
}

@test "so is a command behind su" {
    local engine flag
    for engine in auto relay; do
        for flag in -c -lc --command; do
            run -0 in_session $engine "su $flag true --version"
            assert_line --regexp '^bwthrottle: ".*su" .*is not limited'
        done
    done
}
