# The parsers are compiled again here, so that libFuzzer sees their branches.
foreach(name reply target)
  add_executable(${name}_fuzzer ${name}_fuzzer.cc)
  target_include_directories(${name}_fuzzer PRIVATE ../../src)
  target_link_libraries(${name}_fuzzer PRIVATE absl::statusor absl::str_format absl::strings)
  target_compile_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer,address,undefined
                         -fno-sanitize-recover=all)
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer,address,undefined)
  target_sources(${name}_fuzzer PRIVATE ../../src/route/address.cc ../../src/route/text.cc)
endforeach()
target_sources(reply_fuzzer PRIVATE ../../src/dial/reply.cc)
target_sources(target_fuzzer PRIVATE ../../src/route/proxy.cc ../../src/route/route.cc
               ../../src/route/target.cc)
