# With FATPATCH_FUZZ this is a libFuzzer program; otherwise it replays the files that it is given.
add_executable(fatpatch-fuzz targets.c parsers.c rewrite.c images.c stores.c merging.c records.c
               texts.c
               ${PROJECT_SOURCE_DIR}/tools/sidecar/loader_cache.c
               ${PROJECT_SOURCE_DIR}/tools/sidecar/offers.c)
target_include_directories(fatpatch-fuzz PRIVATE ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(fatpatch-fuzz PRIVATE fatbin_objects)
if(FATPATCH_FUZZ)
  target_link_options(fatpatch-fuzz PRIVATE -fsanitize=fuzzer)
else()
  target_sources(fatpatch-fuzz PRIVATE replay.c)
endif()
