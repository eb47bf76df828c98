# shellcheck shell=bash
# The set-up that scripts/run, scripts/test and scripts/install share. They source this file.

set -euo pipefail

CHECKOUT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# The distribution's own, because apt's python3-dev and JetPack's TensorRT are built for it.
PYTHON=${PYTHON:-/usr/bin/python3}
TESTED_CPU_TORCH=2.13.0+cpu

# shellcheck source=scripts/setup/jetson.sh
. "$CHECKOUT/scripts/setup/jetson.sh"

say() { printf '==> %s\n' "$*" >&2; }

die() {
    printf 'edged: %s\n' "$*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        die "Root is needed and there is no sudo. As root, run: $*"
    fi
}

# Installs whichever of the named Debian packages are missing.
add_packages() {
    command -v apt-get >/dev/null || die "This script needs Debian or Ubuntu. See docs/install.md."
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "Installing ${missing[*]}"
    # One dead third-party source fails the update, though all that we need may be there.
    as_root apt-get update -qq || true
    # A newly booted machine holds the lock for its own upgrades.
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        --no-remove -o DPkg::Lock::Timeout=600 "${missing[@]}" >/dev/null
}

need_packages() {
    add_packages "$@" || die "apt could not install its packages. Fix the error above and try again."
}

has_gpu() { is_jetson || [[ -e /dev/nvidiactl || -e /usr/lib/wsl/lib/libcuda.so.1 ]]; }

# The version of distribution $2 in the virtual environment $1, or nothing.
version_in() {
    "$1/bin/python" -I -c 'import sys, importlib.metadata as m; print(m.version(sys.argv[1]))' \
        "$2" 2>/dev/null || true
}

venv_pip() { "$1/bin/python" -I -m pip --disable-pip-version-check "${@:2}"; }

# `pip install` in the environment $1, which refuses to replace the torch and numpy that it has.
# Jetson's torch is not on PyPI, and works only with the numpy that it was compiled for.
pip_install() {
    local venv=$1 name version
    for name in torch numpy; do
        version=$(version_in "$venv" "$name")
        [[ -z $version ]] || echo "$name==$version"
    done >"$venv/constraints.txt"
    venv_pip "$venv" install --quiet --constraint "$venv/constraints.txt" "${@:2}"
}

# PyPI's torch brings several GB of CUDA libraries, of no use without a GPU.
install_cpu_torch() {
    # The first attempt lets a mirror or a folder of wheels that pip already knows supply it.
    venv_pip "$1" install --quiet --no-deps "torch==$TESTED_CPU_TORCH" 2>/dev/null ||
        venv_pip "$1" install --quiet --no-deps --index-url https://download.pytorch.org/whl/cpu torch ||
        say "No CPU build of torch could be had, so pip will take PyPI's, which is several GB."
}

# Makes $1 a virtual environment with the right torch for this machine, or the wheel $2.
prepare_venv() {
    local venv=$1 torch_wheel=${2:-}
    if ! venv_pip "$venv" --version >/dev/null 2>&1; then
        "$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
            die "$PYTHON is older than 3.10. Upgrade the system, or set PYTHON to a newer one."
        say "Creating $venv"
        "$PYTHON" -m venv --clear "$venv"
        # Ubuntu 22.04's pip cannot resolve a project's extras that name one another.
        venv_pip "$venv" install --quiet --upgrade pip
    fi
    if is_jetpack_6; then
        pip_install "$venv" "numpy>=1.26,<2"
    fi
    if [[ -n $torch_wheel ]]; then
        say "Installing $torch_wheel"
        venv_pip "$venv" install --quiet --no-deps "$torch_wheel" ||
            die "$torch_wheel could not be installed. Name a torch wheel for this machine."
    elif [[ -n $(version_in "$venv" torch) ]]; then
        return
    elif is_jetpack_6; then
        say "Installing NVIDIA's torch for JetPack 6"
        venv_pip "$venv" install --quiet --no-deps "$JETPACK_6_TORCH" ||
            die "NVIDIA's torch could not be had. Check the network, or see docs/install.md."
    elif ! has_gpu; then
        say "Installing torch for the CPU"
        install_cpu_torch "$venv"
    fi
}

prepare_system() {
    ! is_jetson || prepare_jetson
    # Triton and systemd-python both compile against Python.h.
    need_packages ca-certificates gcc libc6-dev libportaudio2 libsystemd-dev pkg-config \
        python3-dev python3-venv
}

# The extras that serving needs on this machine.
serving_extras() {
    local extras=systemd,wyoming
    ! has_gpu || extras+=,cuda
    ! is_jetson || extras+=,jetson
    echo "$extras"
}

# Gives the checkout a .venv with the extras $1, and puts it first on PATH.
prepare_checkout() {
    local venv=$CHECKOUT/.venv wanted
    local stamp=$venv/installed-$1
    prepare_system
    wanted=$({ echo "$CHECKOUT" && "$PYTHON" -V && cat "$CHECKOUT/pyproject.toml"; } | sha256sum)
    if [[ $(cat "$stamp" 2>/dev/null) != "$wanted" ]]; then
        prepare_venv "$venv"
        say "Installing edged[$1] and its dependencies"
        PYTHONWARNINGS="ignore:Editable installation" \
            pip_install "$venv" --editable "${CHECKOUT}[$1]" ||
            die "pip could not install edged. Fix the error above and try again."
        echo "$wanted" >"$stamp"
    fi
    PATH=$venv/bin:$PATH
}
