#!/usr/bin/env bats
# The docs' examples that need large programs.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

export BATS_TEST_TIMEOUT=200
load ../support/helpers
load ../docs/stage

@test "restic backs up with what is spare" {
    need restic
    local settings="RESTIC_PASSWORD=secret RESTIC_REPOSITORY=sftp:example.org:$STAGE/www/repository"
    random_file photo 500K
    alice "$settings restic init"
    quietly "$settings BWTHROTTLE_STATS=stats $(example README.md 'restic')"
    assert_equal "$(jq -s 'any(.up | .bytes > 512000 and .limit > 0 and .waited_ms > 0)' stats)" true
    alice "$settings restic dump latest ~/photo" | cmp - photo
}

@test "the scenario changes the network by the clock" {
    serve 1K
    example_block network.md '30s   repeat' >train.txt
    cat >app <<'END'
#!/bin/sh
for second in 1 6 11 14 22 36; do
    { sleep $second; curl -so /dev/null -w '%{time_connect}\n' http://example.org/big.iso; } &
done | jq '. * 1000 | floor'
END
    quietly "$(example network.md '--scenario')"
    assert_time "${lines[0]}" 60 200
    assert_time "${lines[1]}" 400 550
    assert_equal "${lines[2]}" 0
    assert_time "${lines[3]}" 400 550
    assert_time "${lines[4]}" 60 200
    assert_time "${lines[5]}" 400 550
}

@test "pytest's fixture slows one test" {
    "$PYTHON" -c 'import pytest' || skip "pytest is not installed"
    serve 1K
    example_block test-recipes.md 'pytest.fixture' >test_slow.py
    printf '%s\n' 'import pytest' '@pytest.fixture' 'def url(): return "http://example.org/big.iso"' >conftest.py
    printf '%s\n' 'def test_is_fast_again(url): urllib.request.urlopen(url, timeout=1)' >>test_slow.py
    quietly "$(example test-recipes.md '-m pytest')"
    assert_output --partial '2 passed'
}

@test "Playwright meets an outage" {
    need chromium npx
    cp -a "$BUILD/npm/node_modules" . || skip "make test-heavy has not installed Playwright"
    example_block test-recipes.md '@playwright/test' >outage.spec.js
    echo 'module.exports = { timeout: 120000, webServer: { command: "python3 -m http.server 3000", port: 3000 },
        use: { launchOptions: { executablePath: "/usr/bin/chromium" } } }' >playwright.config.js
    quietly "$(example test-recipes.md 'playwright test')"
    assert_output --partial '1 passed'
}

# Gives alice what a desktop has for Podman, and a test machine may lack. Her image "alpine" has only
# busybox's wget, and links to a /usr that may be mounted.
prepare_podman() {
    need podman runc slirp4netns newuidmap busybox
    "${AS_ROOT[@]}" sh -ec 'echo alice:200000:65536 | tee /etc/subuid >/etc/subgid
        mount -t tmpfs none /dev/net; mknod -m 666 /dev/net/tun c 10 200
        mount -t tmpfs none /run; install -d -o alice /run/user/61702
        printf "[engine]\nruntime = \"runc\"\n" >/etc/containers/containers.conf'
    AS_ALICE+=(env XDG_RUNTIME_DIR=/run/user/61702)
    alice 'mkdir -p image/sbin; cp /bin/busybox image/sbin/wget; ln -s usr/bin usr/lib usr/lib64 image
        tar -C image -c . | podman import - alpine'
}

@test "a rootless container is limited, without a warning" {
    prepare_podman
    serve 2000K
    quietly "$(example recipes.md 'podman run')"
    assert_output --partial "'big.iso' saved"
    assert_took_about 3950 2000
}

@test "the recipe for CI runs in a container with Podman's default settings" {
    prepare_podman
    serve 1K
    example_block test-recipes.md 'SEED' >ci.sh
    printf 'test:\n\t@curl -sSfo /dev/null -w "%%{time_connect}\\n" http://example.org/big.iso\n' >Makefile
    quietly 'podman run --rm -e SEED=1 -e PATH -v /usr:/usr:ro -v "$PWD:/src" -w /src alpine sh ci.sh'
    assert_output --regexp 'cable, SEED=1.0\.0.*slow-4g, SEED=1.0\.[12].*3g, SEED=1.0\.[34]'
}
