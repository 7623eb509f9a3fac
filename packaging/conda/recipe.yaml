# For rattler-build. scripts/build-conda sets the two variables.
package:
  name: fatpatch
  version: ${{ env.get("FATPATCH_VERSION") }}

source:
  - path: ../..
  - path: ${{ env.get("ZYDIS_SOURCE") }}
    target_directory: zydis

build:
  number: 0
  skip: not linux
  script: |
    cmake -B build -G Ninja $CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release -DFATPATCH_WERROR=OFF \
      -DFATPATCH_ZYDIS_SOURCE="$PWD/zydis" -DLLVM_CONFIG=OFF
    cmake --build build --parallel "$CPU_COUNT"
    cmake --install build --strip

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ stdlib("c") }}
    - cmake
    - ninja
    - pkg-config
  host:
    - elfutils
    - jansson
    - libarchive
    - libdeflate
    - lz4-c
    - nettle
    - openssl 3.*
    - zlib
    - zstd
  run:
    # ptxas and nvlink. CUDA 12's output loads on the most drivers.
    - cuda-nvcc-tools 12.*

tests:
  - script:
      - fatpatch --version
      - ptxas --version

about:
  summary: Adds machine code for a new GPU to CUDA libraries that are already built
  license: Apache-2.0 AND MIT
  license_file:
    - LICENSE
    - zydis/LICENSE
