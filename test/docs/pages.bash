# Takes examples out of the docs: load it after helpers.bash.

# example PAGE TEXT: prints the command that has this text. example_block prints all of its block.
example() {
    "$PYTHON" -BS "$ROOT/test/docs/pages.py" command "$@"
}

example_block() {
    "$PYTHON" -BS "$ROOT/test/docs/pages.py" block "$@"
}
