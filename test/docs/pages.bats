#!/usr/bin/env bats
# The docs as text.

load ../support/helpers

@test "every link, and every page that the source names, exists" {
    "$PYTHON" -BS "$BATS_TEST_DIRNAME/pages.py" broken
}

@test "every command in the user's pages is run by a test" {
    "$PYTHON" -BS "$BATS_TEST_DIRNAME/pages.py" untested
}
