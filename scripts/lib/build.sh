# shellcheck shell=bash

# configure FOLDER [CMAKE_OPTION...] prepares a build folder, and speaks only of problems.
configure() {
    cmake -S . -B "$@" >/dev/null
}

# build FOLDER [TARGET...] builds those targets, or all of them.
build() {
    local folder=$1
    shift
    echo "Building in $folder" >&2
    cmake --build "$folder" --parallel "$(nproc)" --target "${@:-all}" >"$folder/build.log" 2>&1 || {
        cat "$folder/build.log" >&2
        return 1
    }
}
