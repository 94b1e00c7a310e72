#!/usr/bin/env bats
# Commands that run as root, for an ordinary user.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load ../support/helpers
load ../support/ctl

setup() {
    use_own_pools
    need_root
    need setpriv
    unshare -m true || skip "needs a mount namespace"
    random_file served 100000
    start_peer source served
    open_directory "$BUILD/bwthrottle" "$LIBRARY" "$CTL" "$PROGRAMS/download" served
    cd "$OPEN_DIR" || return
    install -d -o 61701 home
    { cat /etc/passwd && echo "own:x:61701:61701::$PWD/home:/bin/sh"; } >passwd
    { cat /etc/shadow && echo 'own:*:20000::::::'; } >shadow
    printf '%s\n' 'Defaults !fqdn, !syslog, env_keep += BWTHROTTLE__DIRECTORY' 'ALL ALL=(ALL) NOPASSWD: ALL' >sudoers
    chmod 644 passwd
    chmod 440 sudoers shadow
    export BWTHROTTLE__DIRECTORY=$PWD
    unset XDG_CONFIG_HOME
    AS_ROOT=(unshare -m sh -c 'for file in passwd shadow sudoers; do
        [ ! -e /etc/$file ] || mount --bind $file /etc/$file; done; exec "$@"' sh)
    AS_OWN=("${AS_ROOT[@]}" setpriv --reuid 61701 --regid 61701 --clear-groups env HOME="$PWD/home")
}

own_field() {
    "${AS_OWN[@]}" ./bwthrottlectl status job --json | jq -c "$1"
}

@test "sudo, doas and pkexec are refused as the command, but not for root" {
    local tool
    for tool in sudo /usr/bin/doas pkexec; do
        run -125 "${AS_OWN[@]}" ./bwthrottle --rate 1M $tool apt upgrade
        assert_line "    $tool $PWD/bwthrottle --rate 1M apt upgrade"
    done
    ln -s /bin/true sudo
    ./bwthrottle --rate 1M ./sudo
    "${AS_OWN[@]}" ./bwthrottle --disable ./sudo
}

@test "the line that is printed works, with the user's profile, pool and cap" {
    need sudo
    mkdir -p home/.config/bwthrottle
    printf '[lte]\npool = job\nquota = 1GB/month\nrate = 200kB\nrules =\n  :1=1k\n  :2=2k\n' >home/.config/bwthrottle/config
    chown -R 61701 home
    run -125 "${AS_OWN[@]}" ./bwthrottle --profile lte sudo -n sh -c 'id -u >"it'\''s me"; ./download "$0" >copy' "$PORT"
    timed "${AS_OWN[@]}" sh -c "${output#*instead:}"
    cmp served copy
    assert_equal "$(<"it's me")" 0
    assert_took_about 450 400
    assert_equal "$(own_field .quota.used)" 100000
}

@test "with --user, root's command obeys that user's pool and cap, and leaves them no file of root's" {
    local engine
    need_relay
    "${AS_OWN[@]}" ./bwthrottlectl set job --rate 200kB --quota 250kB/month
    rm -r bwthrottle-*-job
    for engine in preload relay; do
        timed "${AS_ROOT[@]}" ./bwthrottle --engine $engine --user own --pool job --rate 100k:200kB \
            sh -c './download "$0"; id -u >&2' "$PORT" >copy 2>log
        cmp served copy
        assert_took_about 450 300
        assert_equal "$(<log)" 0
    done
    assert_equal "$("${AS_ROOT[@]}" ./bwthrottle --user own --pool job ./download "$PORT" | wc -c)" 50000
    await grep -q '^used 250000' home/.local/state/bwthrottle/job.cap
    assert_equal "$(find home bwthrottle-* ! -uid 61701)" ""
}

@test "nothing in the user's files makes root write anywhere" {
    mkdir -m 700 secret
    mkdir -p home/.config/bwthrottle home/.local
    printf 'stats = %s\n[lte]\n' "$PWD/secret/stats" >home/.config/bwthrottle/config
    chown -R 61701 home
    HOME=$PWD/home "${AS_ROOT[@]}" ./bwthrottle --user own --pool job --rate 1M true
    HOME=$PWD/home run -125 "${AS_ROOT[@]}" ./bwthrottle --user own --profile lte true
    assert_output --partial "root reads no profiles of another user"
    ln -s "$PWD/secret" home/.local/state
    run -125 "${AS_ROOT[@]}" ./bwthrottle --user own --pool job --quota 1GB/day true
    assert_output --partial "permission denied"
    assert_equal "$(ls -A secret)" ""
}

@test "--user needs root, and a user that exists" {
    run -125 "${AS_OWN[@]}" ./bwthrottle --user root --pool job true
    assert_output --partial 'only root can use the pools of "root"'
    run -125 ./bwthrottle --user no-such-user --pool job true
    assert_output --partial "there is no user"
    "${AS_OWN[@]}" ./bwthrottle --user own --pool job --rate 1M true
}
