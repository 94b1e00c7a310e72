# A small world in which the docs' examples run as they are written: load it after helpers.bash.
#
# It has network and mount namespaces of its own, so no traffic can leave it. The product is
# installed under /usr/local, and the examples run as alice, who may use sudo. example.org has a web
# server and sshd, which also answer for nas, a host on the LAN.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load "${BASH_SOURCE[0]%/*}/pages.bash"

lay_out_stage() {
    install -D -t local/bin "$BUILD"/bwthrottle{,ctl} "$PROGRAMS/withhold"
    install -D -t local/lib "$BUILD"/libbwthrottle*.so
    [[ ! -e $BUILD/bwthrottle-attach ]] || install -t local/lib "$BUILD/bwthrottle-attach"
    mkdir -p local/libexec/bwthrottle layer work
    ln -s ../../bin/bwthrottle local/libexec/bwthrottle/trickle
    mkdir -m 777 www
    ssh-keygen -qt ed25519 -N '' -f key
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=example.org \
        -addext 'subjectAltName=DNS:example.org,DNS:pay.example' -keyout key.pem -out cert.pem 2>/dev/null
    cat >nginx.conf <<END
daemon off;
pid $STAGE/nginx.pid;
events {}
http {
    $(printf "%s_temp_path $STAGE/temp; " client_body fastcgi proxy scgi uwsgi)
    access_log off;
    ssl_certificate cert.pem;
    ssl_certificate_key key.pem;
    server { listen 80; listen 443 ssl; listen 5432; root $STAGE/www; }
    server { listen 82; root $STAGE/www; limit_rate 4m; }
}
END
}

# Runs in the new namespaces.
furnish_stage() {
    mount -t overlay -o "lowerdir=/etc,upperdir=$STAGE/layer,workdir=$STAGE/work" overlay /etc
    mount --bind local /usr/local
    mount -t tmpfs -o mode=755 none /run
    mount -t tmpfs none /dev/shm
    ldconfig -X
    ip link set lo mtu 1500 up
    ip address add 192.0.2.1/32 dev lo
    ip address add 10.0.0.5/32 dev lo
    ip tuntap add wwan0 mode tap
    ip link set wwan0 up
    ip route add default dev wwan0
    printf '%s\n' "127.0.0.1 localhost $HOSTNAME" '192.0.2.1 example.org pay.example' '10.0.0.5 nas' >/etc/hosts
    echo "alice:x:61702:61702::$HOME:/bin/bash" >>/etc/passwd
    echo 'alice:x:61702:' >>/etc/group
    echo 'alice:*:20000::::::' >>/etc/shadow
    printf '%s\n' 'Defaults !fqdn, !syslog' 'ALL ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers
    echo "example.org,nas $(<key.pub)" >/etc/ssh/ssh_known_hosts
    cp cert.pem /etc/ssl/certs/ca-certificates.crt
    echo 'ca_certificate = /etc/ssl/certs/ca-certificates.crt' >/etc/wgetrc
    mkdir /run/sshd
    nginx -p "$STAGE" -c nginx.conf -e stderr &
    /usr/sbin/sshd -Dq -f /dev/null -h "$STAGE/key" -o "AuthorizedKeysFile=$STAGE/key.pub" \
        -o StrictModes=no -o 'Subsystem=sftp internal-sftp' -o KexAlgorithms=curve25519-sha256 &
    exec sleep infinity
}

setup_file() {
    need_home_link
    need_ctl
    need_relay
    need setpriv sudo nginx sshd openssl curl jq
    export STAGE=$BATS_RUN_TMPDIR/stage.$$
    export HOME=$STAGE/alice
    mkdir -m 755 "$STAGE"
    cd "$STAGE" || return
    chmod a+x "$BATS_RUN_TMPDIR"
    lay_out_stage
    background unshare --net --mount bash -ec "$(declare -f furnish_stage); furnish_stage"
    export STAGE_PID=$PID
    await test -e nginx.pid
    await listens 22
}

# What has left its process group, as sudo's commands and daemons do, is still in the stage.
stop_strays() {
    local process
    for process in /proc/[0-9]*; do
        [[ $process/ns/net -ef /proc/$STAGE_PID/ns/net && $process != "/proc/$STAGE_PID" ]] || continue
        kill -KILL "${process#/proc/}" || true
    done 2>/dev/null
}

teardown_file() {
    [[ -z ${STAGE_PID-} ]] || stop_strays
    stop_background
}

# In alice's home, ./backup.sh, ./sync and ./app each download big.iso, from example.org or FROM.
setup() {
    AS_ROOT=(nsenter --net --mount --target "$STAGE_PID" env -i -C "$HOME" HOME="$HOME" USER=alice
        SHELL=/bin/bash TERM=vt100 PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin)
    AS_ALICE=("${AS_ROOT[@]}" setpriv --reuid 61702 --regid 61702 --clear-groups)
    rm -rf "$HOME" "/proc/$STAGE_PID/root/dev/shm/"*
    mkdir -p "$HOME"/{.ssh,.config/bwthrottle}
    cd "$HOME" || return
    cp "$STAGE/key" .ssh/id_ed25519
    printf '#!/bin/sh\nexec curl -sSfo "${0##*/}.out" "${FROM:-http://example.org}/big.iso"\n' |
        tee backup.sh sync >app
    chmod +x backup.sh sync app
    chown -R 61702:61702 .
}

listens() {
    grep -Eqs ":$(printf %04X "$1") 0+:0000 0A " "/proc/$STAGE_PID/net/tcp"
}

# serve SIZE: what example.org has as big.iso.
serve() {
    random_file "$STAGE/www/big.iso" "$1"
}

# got FILE...: each is a whole copy of that.
got() {
    local file
    for file; do cmp "$STAGE/www/big.iso" "$file" || return; done
}

# alice COMMANDS: types them. An example that was not found gives none.
alice() {
    "${AS_ALICE[@]}" bash -ec "${1:?}"
}

alice_starts() {
    background "${AS_ALICE[@]}" bash -ec "${1:?}"
}

# quietly COMMANDS: they succeed without a line from bwthrottle. Sets output and ELAPSED_MS.
quietly() {
    timed run alice "${1:?}"
    assert_success
    refute_output --partial 'bwthrottle:'
}

# downloads_at KIB_PER_SECOND FILE COMMANDS: they fetch big.iso into that file, at that rate.
downloads_at() {
    serve $(($1 * 1024 * 45 / 100))
    rm -f "$2"
    quietly "$3"
    got "$2"
    assert_took_about 400 150
}

# is_free COMMANDS: their ./backup.sh is done in well under the 8 s that it needs at 1 MiB/s.
is_free() {
    serve 8M
    quietly "$1"
    got backup.sh.out
    assert_elapsed 0 1000
}

# field POOL FILTER: prints a part of the pool's JSON status.
field() {
    "${AS_ALICE[@]}" bwthrottlectl status "$1" --json | jq -cr "$2"
}

# holds POOL CONDITION
holds() {
    [[ $(field "$@" 2>/dev/null) == true ]]
}
