# shellcheck shell=bash
# Installs what is missing and builds. Sourced, with $root set; prints only on stderr.
: "${root:?}"

downloads=${FATPATCH_DOWNLOADS:-${XDG_CACHE_HOME:-$HOME/.cache}/fatpatch-dev}
build_packages=(gcc libc6-dev binutils cmake ninja-build pkg-config libelf-dev liblz4-dev
    libzstd-dev libzydis-dev libjansson-dev libbz2-dev liblzma-dev zlib1g-dev libdeflate-dev
    libsquashfs-dev libssl-dev python3 python3-venv ca-certificates)
windows_packages=(gcc-mingw-w64-x86-64 libz-mingw-w64-dev libzycore-dev dpkg-dev cmake ninja-build
    make perl pkg-config)
windows_sources=(bzip2 jansson libdeflate libzstd lz4 openssl xz-utils zydis)
test_packages=(g++ clang clang-tools lld mold llvm elfutils patchelf libcmocka-dev "${windows_packages[@]}"
    gcc-mingw-w64-i686 wine wine64 gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
    musl-tools gdb procps man-db zsh zip unzip bzip2 xz-utils zstd acl attr)
test_packages+=(skopeo umoci docker-registry squashfs-tools environment-modules fish libc6-i386)
test_packages+=(git git-lfs 7zip cpio lz4 lzop ncompress gcab genisoimage erofs-utils e2fsprogs)
lint_packages=(clang-format clang-tidy shellcheck libcmocka-dev)
# The wheels of CUDA 11 and 12 install the same file, so each has a place of its own.
declare -A nvidia_packages=(
    [11]="nvidia-cuda-nvcc-cu11==11.8.89"
    [13]="nvidia-cuda-nvcc==13.5.37"
    [12.5]="nvidia-cuda-nvcc-cu12==12.5.82 nvidia-nvjitlink-cu12==12.5.82"
    [12.6]="nvidia-cuda-nvcc-cu12==12.6.85 nvidia-nvjitlink-cu12==12.6.85"
    [12.9]="nvidia-cuda-nvcc-cu12==12.9.86 nvidia-nvjitlink-cu12==12.9.86"
)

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
install_llvm_packages() { install_packages llvm; }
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

# Even beside another toolkit: between them they suit every GPU and driver, as
# docs/internals/compilers.md explains. fatpatch looks for NVIDIA's wheels under its own prefix.
install_ptxas() {
    local release target packages
    for release in "${!nvidia_packages[@]}"; do
        target=$root/build/lib/python3-cuda$release/site-packages
        compgen -G "$target/nvidia/*/bin/ptxas" >/dev/null && continue
        read -ra packages <<<"${nvidia_packages[$release]}"
        ensure_python
        say "installing NVIDIA's ptxas and device linker with pip into $target: ${packages[*]}"
        "$python" -m pip install --quiet --upgrade --no-deps --target "$target" "${packages[@]}" >&2 ||
            say "that failed; going on with any ptxas that is already installed"
    done
}

# build DIRECTORY [CMAKE OPTION...]
build() {
    local directory=$1
    shift
    say "building in $directory"
    quietly cmake -S "$root" -B "$directory" -G Ninja "$@"
    quietly cmake --build "$directory"
}

# fetch_sources DIRECTORY PACKAGE...
# Unpacks source packages from the system's own apt archives, whose configuration stays as it is.
fetch_sources() (
    cd "$1" || exit
    shift
    mkdir -p apt/{parts,lists/partial}
    local file package version
    for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
        [[ -f $file ]] || continue
        sed -E -e '/^deb-src /d' -e 's/^deb /deb-src /' -e 's/^Types:.*/Types: deb-src/' \
            "$file" >"apt/parts/${file##*/}"
    done
    local options=(-o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$PWD/apt/parts"
        -o "Dir::State::Lists=$PWD/apt/lists" -o "Dir::Cache=$PWD/apt")
    # An archive that fails matters only if it has one of the packages, which the next step tells.
    apt-get "${options[@]}" update >/dev/null 2>&1 || true
    for package; do
        # Newest first. A mirror may list an update before it has the files.
        for version in $(apt-cache "${options[@]}" showsrc --only-source "$package" |
            sed -n 's/^Version: //p' | sort -urV); do
            if apt-get "${options[@]}" source --only-source --download-only "$package=$version" \
                >/dev/null 2>&1; then
                quietly dpkg-source --extract "${package}_${version#*:}.dsc" "$package"
                continue 2
            fi
            say "the archive did not deliver the source of $package $version"
        done
        say "failed: apt-get source $package; check that apt's archives carry source packages"
        exit 2
    done
)

# Sets $windows_libraries, which is built once for each version of its recipe.
install_windows_libraries() {
    install_packages "${windows_packages[@]}"
    local recipe=$root/cmake/windows work
    windows_libraries=$downloads/windows-libraries/$(
        cat "$recipe"/{toolchain.cmake,libraries/*} | sha256sum | cut -c -12
    )
    [[ -d $windows_libraries ]] && return
    say "building for Windows in $windows_libraries, from source packages: ${windows_sources[*]}"
    mkdir -p "${windows_libraries%/*}"
    work=$(mktemp -d "$windows_libraries.XXXXXX")
    # shellcheck disable=SC2064 # $work is gone by then.
    trap "rm -rf ${work@Q}" EXIT
    fetch_sources "$work" "${windows_sources[@]}"
    quietly cmake -S "$recipe/libraries" -B "$work/build" -G Ninja -DSOURCES="$work" \
        -DCMAKE_TOOLCHAIN_FILE="$recipe/toolchain.cmake" -DCMAKE_INSTALL_PREFIX="$work/prefix"
    quietly cmake --build "$work/build" --target install
    # Another run may have finished first.
    mv -T "$work/prefix" "$windows_libraries" 2>/dev/null || [[ -d $windows_libraries ]]
    rm -rf "$work"
    trap - EXIT
}

# These two take CMake options.
configure_windows() {
    install_windows_libraries
    quietly cmake -S "$root" -B "$root/build/windows" -G Ninja -DCMAKE_BUILD_TYPE=Release \
        -DCMAKE_C_FLAGS_RELEASE=-O2 \
        -DCMAKE_TOOLCHAIN_FILE="$root/cmake/windows/toolchain.cmake" \
        -DFATPATCH_WINDOWS_LIBRARIES="$windows_libraries" "$@"
}

build_windows() {
    configure_windows "$@"
    say "building in $root/build/windows"
    quietly cmake --build "$root/build/windows"
}
