# shellcheck shell=bash
# What only a Jetson needs. Sourced by common.sh.

NVIDIA_DOWNLOADS=https://developer.download.nvidia.com/compute
# The build that TensorRT-LLM's Jetson branch names in requirements-jetson.txt.
# shellcheck disable=SC2034  # Used by common.sh.
JETPACK_6_TORCH=$NVIDIA_DOWNLOADS/redist/jp/v61/pytorch/torch-2.5.0a0+872d972e41.nv24.08.17622132-cp310-cp310-linux_aarch64.whl
CUSPARSELT=$NVIDIA_DOWNLOADS/cusparselt/redist/libcusparse_lt/linux-aarch64/libcusparse_lt-linux-aarch64-0.8.1.1_cuda12-archive.tar.xz
CUSPARSELT_SHA256=5426a897c73a9b98a83c4e132d15abc63dc4a00f7e38266e7b82c42cd58a01e1
JETSON_INDEX=https://pypi.jetson-ai-lab.io/jp6/cu126

is_jetson() { [[ -e /etc/nv_tegra_release ]]; }

# "36.4", from a first line such as "# R36 (release), REVISION: 4.3, GCID: ...".
l4t_release() { sed -nE '1s/^# R([0-9]+) .*REVISION: ([0-9]+).*/\1.\2/p' /etc/nv_tegra_release; }

is_jetpack_6() { is_jetson && [[ $(l4t_release) == 36.* ]]; }

prepare_jetson() {
    dpkg --compare-versions "$(l4t_release)" ge 36.4 ||
        die "This board has L4T $(l4t_release). Flash JetPack 6.1 (L4T 36.4) or later."
    need_packages nvidia-jetpack
    if is_jetpack_6; then
        need_packages ca-certificates curl libopenblas-dev xz-utils
        [[ $(/sbin/ldconfig -p) == *libcusparseLt.so.0* ]] || install_cusparselt
    fi
}

# NVIDIA's torch links this library, and JetPack does not have it.
install_cusparselt() {
    say "Installing cuSPARSELt"
    local folder
    folder=$(mktemp -d)
    if ! curl --fail --silent --show-error --location --output "$folder/archive" "$CUSPARSELT" ||
        ! sha256sum --check --status <<<"$CUSPARSELT_SHA256  $folder/archive"; then
        rm -r "$folder"
        die "$CUSPARSELT did not arrive whole. Check the network and try again."
    fi
    as_root tar --extract --file "$folder/archive" --directory /usr/local/lib --no-same-owner \
        --strip-components 2 --wildcards '*/lib/libcusparseLt.so*'
    as_root /sbin/ldconfig
    rm -r "$folder"
}

# Tries to add TensorRT-LLM to the environment $1, from the wheel $2 or else the Jetson index.
# $3 is edged's source. The cuda back end serves without it, so a failure here is only reported.
add_tensorrt_llm() {
    local venv=$1 wheel=$2 source=$3 problem
    if ! is_jetpack_6; then
        problem="its Jetson release runs only on JetPack 6.1 and 6.2"
    elif ! fetch_tensorrt_llm "$venv" "$wheel"; then
        problem="no wheel of 0.12.0 could be had from ${wheel:-$JETSON_INDEX}"
    elif ! link_tensorrt "$venv" || ! pip_install "$venv" "${source}[trtllm]" ||
        ! "$venv/bin/python" -I -c 'import tensorrt_llm' >/dev/null; then
        venv_pip "$venv" uninstall --quiet --yes tensorrt_llm
        problem="its wheel does not load beside torch $(version_in "$venv" torch)"
    else
        say "TensorRT-LLM $(version_in "$venv" tensorrt_llm) is installed."
        return
    fi
    say "TensorRT-LLM is not installed: $problem. edged works without it; see docs/install.md."
}

# Without its dependencies: they name a torch by URL, and much that we never import.
fetch_tensorrt_llm() {
    if [[ -n $2 ]]; then
        pip_install "$1" --no-deps --force-reinstall "$2"
    else
        pip_install "$1" --no-deps --only-binary :all: --index-url "$JETSON_INDEX" tensorrt_llm==0.12.0
    fi
}

# JetPack's TensorRT is a Debian package, and PyPI's refuses a Jetson. Linking it alone keeps the
# system's other Python packages out of the environment.
link_tensorrt() {
    ln --symbolic --force --target-directory "$1/lib/python3.10/site-packages" \
        /usr/lib/python3.10/dist-packages/tensorrt*
}
