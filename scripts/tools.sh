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
    echo "Installing with apt: ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}" </dev/null >&2
}

# Prints the path in the user's cache for the tools that these words describe.
cache_for() {
    echo "${XDG_CACHE_HOME:-$HOME/.cache}/everbloom/$(cksum <<<"$*" | cut -d ' ' -f 1)"
}

# Prints a directory in the user's cache that has these packages from conda-forge.
conda_prefix() {
    local prefix
    prefix=$(cache_for "$@")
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

# Puts a Python that has these packages, and their programs, on the PATH.
need_pypi() {
    local prefix
    prefix=$(cache_for "$@")
    if [[ ! -e $prefix/complete ]]; then
        need_debian python3-venv
        python3 -m venv --clear "$prefix"
        "$prefix/bin/pip" install -q "$@" >&2
        touch "$prefix/complete"
    fi
    PATH=$prefix/bin:$PATH
}

# The same, for the packages that these files list.
need_pypi_list() {
    local packages
    mapfile -t packages < <(grep -hv '^#' "$@")
    need_pypi "${packages[@]}"
}

# Builds the Python package, and lets the Python on the PATH import it.
need_python_package() {
    mkdir -p "${CARGO_TARGET_DIR:-target}"
    local target
    target=$(cd "${CARGO_TARGET_DIR:-target}" && pwd)
    rm -rf "$target/python-package"
    CARGO_TARGET_DIR=$target pip install -q --target "$target/python-package" ./python >&2
    export PYTHONPATH=$target/python-package
}

# Prints a directory with the Go and the staticcheck that the lint and the benchmark are pinned to.
pinned_go() {
    conda_prefix go=1.24.13 staticcheck=2026.1
}

# Puts the Go that is installed in this directory on the PATH.
use_go() {
    export PATH=$1/bin:$PATH GOPROXY=off GOTOOLCHAIN=local
    unset GOROOT
    # conda-forge's Go looks for conda-forge's compilers. Otherwise CC is left alone, because a
    # change to it makes cargo rebuild the dependencies that are written in C.
    command -v "$(go env CC)" >/dev/null || export CC=gcc CXX=g++
}

need_go() {
    local prefix
    prefix=$(pinned_go)
    use_go "$prefix"
}

# Prints the directory of each Go at hand: the system's, the user's and, with micromamba, the pinned.
each_go() {
    local go pinned=
    if command -v micromamba >/dev/null; then
        pinned=$(pinned_go)/bin/go || return
    fi
    for go in /usr/bin/go "$(command -v go)" "$pinned"; do
        if [[ -x $go ]]; then env -u GOROOT "$go" env GOROOT; fi
    done | awk '!seen[$0]++'
}

# For Spark, which needs Java 17 or later.
need_java() {
    need_debian default-jre-headless
}

need_boost() {
    if [[ -z ${BOOST_INCLUDE:-} ]]; then
        BOOST_INCLUDE=$(conda_prefix libboost-headers=1.91.0)/include
        export BOOST_INCLUDE
    fi
}

DEBIAN_PATHS=bench/target/debian-paths.txt

# Fills $DEBIAN_PATHS with the path of every file in Debian.
need_debian_paths() {
    [[ ! -s $DEBIAN_PATHS ]] || return 0
    need_debian apt-file
    mkdir -p "$(dirname $DEBIAN_PATHS)"
    if ((EUID == 0)); then apt-file update; else sudo apt-file update; fi >&2
    # shellcheck disable=SC2016 # apt expands it.
    apt-get indextargets --format '$(FILENAME)' 'Identifier: Contents-deb' | sort |
        xargs /usr/lib/apt/apt-helper cat-file | LC_ALL=C sed -E 's/ +[^ ]+$//' >$DEBIAN_PATHS.part
    mv $DEBIAN_PATHS.part $DEBIAN_PATHS
}
