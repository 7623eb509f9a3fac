c_compiler_version: ["14"]
# RHEL 8's glibc.
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
