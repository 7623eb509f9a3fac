# For rattler-build. scripts/release sets the three variables.
recipe:
  name: fatpatch
  version: ${{ env.get("FATPATCH_VERSION") }}

source:
  - path: ../..
  - path: ${{ env.get("ZYDIS_SOURCE") }}
    target_directory: zydis

build:
  number: 0

outputs:
  - package:
      name: fatpatch-programs
    build:
      skip: not linux
      # The compiler's own specs leave room in each RPATH for the directory of the build.
      script: |
        "$CC" -dumpspecs > built-in.specs
        export LDFLAGS="$LDFLAGS -specs=$PWD/built-in.specs"
        cmake -B build -G Ninja $CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release -DFATPATCH_WERROR=OFF \
          -DFATPATCH_ZYDIS_SOURCE="$PWD/zydis" -DFATPATCH_SQUASHFS="${{ env.get("FATPATCH_SQUASHFS") }}"
        cmake --build build --parallel "$CPU_COUNT"
        cmake --install build --strip
    requirements:
      build:
        - ${{ compiler("c") }}
        - ${{ stdlib("c") }}
        - cmake
        - ninja
        - pkg-config
        # For the sidecar libraries of the other systems.
        - if: x86_64
          then: [gcc_impl_linux-aarch64 14.*, sysroot_linux-aarch64 2.17.*, gcc_impl_win-64 14.*]
      host:
        - bzip2
        - elfutils
        - jansson
        - libdeflate
        - liblzma-devel
        - lz4-c
        - openssl 3.*
        - zlib
        - zstd
      run:
        # ptxas and nvlink, in the releases that docs/internals/compilers.md calls sound: 12.6
        # is so only for the GPUs before Hopper.
        - cuda-nvcc-tools >=12.6,<12.7|>=13.4
    tests:
      - script:
          - fatpatch --version
          - ptxas --version

  # One build serves every Python.
  - package:
      name: fatpatch
    build:
      noarch: python
      script: cp -r python/fatpatch "$SP_DIR"
    requirements:
      host:
        - python
      run:
        - python >=3.7
        - fatpatch-programs ==${{ env.get("FATPATCH_VERSION") }}

about:
  summary: Adds machine code for a new GPU to CUDA libraries that are already built
  license: Apache-2.0 AND MIT AND LGPL-3.0-or-later
  license_file:
    - LICENSE
    - zydis/LICENSE
