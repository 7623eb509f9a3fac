# Zydis's decoder, linked in statically. Neither conda-forge nor RHEL can be relied on for Zydis 4.
set(zydis ${FATPATCH_ZYDIS_SOURCE})
set(parts Decoder DecoderData Mnemonic Register SharedData Utils)
list(TRANSFORM parts REPLACE "(.+)" "${zydis}/src/\\1.c")
add_library(zydis_decoder STATIC ${parts})
target_include_directories(zydis_decoder PRIVATE ${zydis}/src)
target_include_directories(zydis_decoder SYSTEM PUBLIC ${zydis}/include
                                                       ${zydis}/dependencies/zycore/include)
target_compile_definitions(zydis_decoder PUBLIC ZYDIS_STATIC_BUILD ZYCORE_STATIC_BUILD)
set_target_properties(zydis_decoder PROPERTIES POSITION_INDEPENDENT_CODE ON)
set(ZYDIS_LIBRARY zydis_decoder)
