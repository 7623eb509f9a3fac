# shellcheck shell=bash
# Installs what is missing and builds. Sourced, with $root set; prints only on stderr.
: "${root:?}"

downloads=${FATPATCH_DOWNLOADS:-${XDG_CACHE_HOME:-$HOME/.cache}/fatpatch-dev}
build_packages=(gcc libc6-dev binutils cmake ninja-build pkg-config libelf-dev liblz4-dev
    libzstd-dev libzydis-dev libjansson-dev nettle-dev libarchive-dev zlib1g-dev libdeflate-dev
    python3 python3-venv ca-certificates)
test_packages=(g++ clang lld llvm elfutils patchelf libcmocka-dev gcc-mingw-w64-x86-64
    gcc-mingw-w64-i686 wine wine64 llvm-dev gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
    musl-tools gdb procps)
lint_packages=(clang-format clang-tidy shellcheck libcmocka-dev llvm-dev)
nvidia_packages=(nvidia-cuda-nvcc-cu12==12.9.86 nvidia-nvjitlink-cu12==12.9.86)

say() { echo "setup: $*" >&2; }

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        echo "$output" >&2
        say "failed: $*"
        exit 2
    }
}

install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        say "not Debian or Ubuntu, so make sure that these are installed: $*"
        return
    fi
    local package missing=() as_root=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID)); then
        command -v sudo >/dev/null || {
            say "ask an administrator to run: apt-get install ${missing[*]}"
            exit 2
        }
        as_root=(sudo)
    fi
    say "installing with apt-get: ${missing[*]}"
    quietly "${as_root[@]}" apt-get update
    quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y --no-install-recommends "${missing[@]}"
}

install_build_packages() { install_packages "${build_packages[@]}"; }
install_llvm_packages() { install_packages llvm-dev; }
install_test_packages() { install_packages "${build_packages[@]}" "${test_packages[@]}"; }
install_lint_packages() { install_packages "${build_packages[@]}" "${lint_packages[@]}"; }

# A virtual environment of our own, so that the user's Python is left alone.
ensure_python() {
    python=$downloads/venv/bin/python
    "$python" -m pip --version >/dev/null 2>&1 && return
    say "creating a Python environment in $downloads/venv"
    quietly python3 -m venv --clear "$downloads/venv"
}

install_python_tools() {
    ensure_python
    local wanted=$root/scripts/lib/requirements.txt installed=$downloads/venv/requirements.txt
    cmp -s "$wanted" "$installed" && return
    say "installing with pip into $downloads/venv: $(tr '\n' ' ' <"$wanted")"
    quietly "$python" -m pip install -r "$wanted"
    cp "$wanted" "$installed"
}

# CUDA 12's, even beside another toolkit: its output loads on the most drivers.
# fatpatch looks for NVIDIA's wheels under its own prefix.
install_ptxas() {
    local target=$root/build/lib/python3/site-packages
    [[ -x $target/nvidia/cuda_nvcc/bin/ptxas && -d $target/nvidia/nvjitlink ]] && return
    ensure_python
    say "installing NVIDIA's ptxas and device linker with pip into $target: ${nvidia_packages[*]}"
    "$python" -m pip install --quiet --upgrade --no-deps --target "$target" \
        "${nvidia_packages[@]}" >&2 ||
        say "that failed; going on with any ptxas that is already installed"
}

# build DIRECTORY [CMAKE OPTION...]
build() {
    local directory=$1
    shift
    say "building in $directory"
    quietly cmake -S "$root" -B "$directory" -G Ninja "$@"
    quietly cmake --build "$directory"
}
