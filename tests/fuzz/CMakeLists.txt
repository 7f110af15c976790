# The parsers are compiled again here, so that libFuzzer sees their branches.
foreach(name reply target)
  add_executable(${name}_fuzzer ${name}_fuzzer.cc)
  target_include_directories(${name}_fuzzer PRIVATE ../../src)
  target_link_libraries(${name}_fuzzer PRIVATE absl::statusor absl::str_format absl::strings)
  target_compile_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer,address,undefined
                         -fno-sanitize-recover=all)
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer,address,undefined)
  target_sources(${name}_fuzzer PRIVATE ../../src/target/address.cc ../../src/target/text.cc)
endforeach()
target_sources(reply_fuzzer PRIVATE ../../src/diagnosis/reply.cc)
target_sources(target_fuzzer PRIVATE ../../src/target/proxy.cc ../../src/target/route.cc
               ../../src/target/target.cc)
