# Unpacks other systems from Debian's packages, once, into SYSTEMS_CACHE. Nothing is installed on
# this machine and no package's script runs. Each *_tree function prints a directory.

CHECKOUT=$(cd "${BASH_SOURCE[0]%/*}/../.." && pwd -P)
SYSTEMS_CACHE=${SYSTEMS_CACHE:-$CHECKOUT/build/systems/trees}
PATH=$PATH:/usr/sbin:/sbin
shopt -s inherit_errexit

die() {
    echo "${0##*/}: $*" >&2
    exit 125
}

# cached NAME FUNCTION ARGUMENT...: FUNCTION DIRECTORY ARGUMENT... fills it, unless it has before.
cached() {
    local tree
    tree=$SYSTEMS_CACHE/$1-$(cksum <<<"${*:2}" | cut -d' ' -f1)
    mkdir -p "$SYSTEMS_CACHE"
    {
        flock 9
        if [[ ! -d $tree ]]; then
            echo "Unpacking $1 into $tree" >&2
            rm -rf "$tree.part"
            "$2" "$tree.part" "${@:3}" >&2
            mv "$tree.part" "$tree"
        fi
    } 9>"$tree.lock"
    echo "$tree"
}

# extract DIRECTORY SUITE ARCHITECTURE PACKAGE...: from the mirror that this machine's apt uses.
extract() {
    local mirror
    # shellcheck disable=SC2016 # apt's own notation
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    [[ $mirror ]] || die "apt knows no Debian mirror; run apt-get update"
    mmdebstrap --quiet --variant=extract --architectures="$3" --include="${*:4}" "$2" "$1" "$mirror"
    merge_usr "$1"
}

merge_usr() {
    local name
    for name in bin sbin lib lib32 lib64; do
        mkdir -p "$1/usr/$name"
        if [[ -d $1/$name && ! -L $1/$name ]]; then
            cp -alf "$1/$name/." "$1/usr/$name"
            rm -r "${1:?}/$name"
        fi
        ln -sfn "usr/$name" "$1/$name"
    done
}

# Also does the little that the tests need of the packages' own scripts.
extract_userland() {
    extract "$@"
    cp "$1/usr/share/base-passwd/passwd.master" "$1/etc/passwd"
    cp "$1/usr/share/base-passwd/group.master" "$1/etc/group"
    printf '%s localhost\n' 127.0.0.1 ::1 >"$1/etc/hosts"
    echo 'hosts: files dns' >"$1/etc/nsswitch.conf"
    rm -f "$1/usr/bin/dpkg-query" # it would know of no package
    ln -sf mawk "$1/usr/bin/awk"
    ln -sf gcc "$1/usr/bin/cc"
    mkdir -p "$1"/{dev,proc,run,sys,tmp,not-libc}
    # For compilers outside the tree: the headers that come with no libc, and links that stay in it.
    ln -sr "$1"/usr/include/{ut*.h,*curses*.h,unctrl.h,term.h,hiredis,ini.h} "$1/not-libc"
    find "$1/usr/lib" -name '*.so' -lname '/*' -printf '%l %p\n' | while read -r target link; do
        ln -sfr "$1$target" "$link"
    done
    # Debian 11's bats is too old for the tests. This machine's is only shell.
    cp -a --parents /usr/bin/bats /usr/lib/bats{,-core} /usr/libexec/bats-core "$1"
}

# userland_tree SUITE ARCHITECTURE [PACKAGE...]
userland_tree() {
    local packages
    mapfile -t packages < <(grep -v '^#' "$CHECKOUT/scripts/packages/optional-foreign.txt")
    cached "$1-$2" extract_userland "$@" "${packages[@]}"
}

install_old_glibc() {
    command -v micromamba >/dev/null || die "glibc 2.28 comes from conda-forge, which needs micromamba"
    micromamba create --quiet --yes --prefix "$1" --channel conda-forge "$2"
}

old_glibc_tree() {
    local prefix
    prefix=$(cached glibc install_old_glibc sysroot_linux-64=2.28)
    echo "$prefix/x86_64-conda-linux-gnu/sysroot"
}

index_modules() {
    depmod -b "$1" "$(kernel_release "$1")"
}

extract_stock_kernel() {
    extract "$@" "linux-image-$3"
    index_modules "$1"
}

extract_kernel_package() {
    dpkg-deb --extract "$2" "$1"
    merge_usr "$1"
    index_modules "$1"
}

# stock_kernel_tree SUITE ARCHITECTURE
stock_kernel_tree() {
    cached "linux-$1-$2" extract_stock_kernel "$@"
}

# packaged_kernel_tree FILE.deb
packaged_kernel_tree() {
    [[ -f $1 ]] || die "no such kernel package: $1"
    cached "$(basename "$1" .deb)" extract_kernel_package "$1" "$(cksum <"$1")"
}

# kernel_release TREE
kernel_release() {
    local images=("$1"/boot/vmlinuz-*)
    [[ -f ${images[0]} ]] || die "the package holds no /boot/vmlinuz-*"
    echo "${images[0]##*/vmlinuz-}"
}

# system_tree NAME
system_tree() {
    local compiler
    mapfile -t compiler <"$CHECKOUT/scripts/packages/build.txt"
    case $1 in
    host) echo / ;;
    debian11) userland_tree bullseye amd64 "${compiler[@]}" libc6-dev-i386 lib32gcc-10-dev ;;
    arm64) userland_tree bookworm arm64 ;;
    *) die "no such system: $1 (there are host, debian11 and arm64)" ;;
    esac
}
