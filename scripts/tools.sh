# shellcheck shell=bash
# Installs what the other scripts need, if it is missing. They source this file.

need_debian() {
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian or Ubuntu. If something fails, install the equivalents of: $*" >&2
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}"
}

# Prints a directory in the user's cache that has these packages from conda-forge.
conda_prefix() {
    local prefix
    prefix=${XDG_CACHE_HOME:-$HOME/.cache}/everbloom/$(cksum <<<"$*" | cut -d ' ' -f 1)
    if [[ ! -e $prefix/complete ]]; then
        command -v micromamba >/dev/null || {
            echo "Install micromamba (https://mamba.readthedocs.io), which is needed for: $*" >&2
            return 1
        }
        rm -rf "$prefix"
        micromamba create -qy -p "$prefix" --override-channels -c conda-forge "$@" >&2 || return
        touch "$prefix/complete"
    fi
    echo "$prefix"
}

# The oldest Go that the module supports, unless a Go that is new enough and staticcheck are at hand.
need_go() {
    if ! command -v staticcheck >/dev/null ||
        [[ ! $(go env GOVERSION 2>/dev/null) =~ ^go1\.(2[4-9]|[3-9][0-9]) ]]; then
        local prefix
        prefix=$(conda_prefix go=1.24 staticcheck)
        # conda-forge's Go would look for conda-forge's compilers.
        export PATH=$prefix/bin:$PATH CC=gcc CXX=g++
    fi
}

need_boost() {
    if [[ -z ${BOOST_INCLUDE:-} ]]; then
        BOOST_INCLUDE=$(conda_prefix 'libboost-headers>=1.90')/include
        export BOOST_INCLUDE
    fi
}
