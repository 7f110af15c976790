# redial_add_proto(NAME FILE): a library of the messages and stubs in FILE. For examples and tests.
function(redial_add_proto name file)
  get_filename_component(stem ${file} NAME_WE)
  get_filename_component(file ${file} ABSOLUTE)
  get_filename_component(directory ${file} DIRECTORY)
  set(out ${CMAKE_CURRENT_BINARY_DIR}/generated)
  set(sources ${out}/${stem}.pb.cc ${out}/${stem}.grpc.pb.cc)
  file(MAKE_DIRECTORY ${out})
  add_custom_command(
    OUTPUT ${sources} ${out}/${stem}.pb.h ${out}/${stem}.grpc.pb.h
    COMMAND protobuf::protoc -I ${directory} --cpp_out ${out} --grpc_out ${out}
            --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${file}
    DEPENDS ${file})
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} SYSTEM PUBLIC ${out})
  target_link_libraries(${name} PUBLIC gRPC::grpc++ protobuf::libprotobuf)
  target_compile_options(${name} PRIVATE -w)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${REDIAL_UNITY_BUILD})
endfunction()
