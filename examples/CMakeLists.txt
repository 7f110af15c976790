redial_add_proto(greeter_proto basics/greeter.proto)
redial_add_proto(federated_proto federated/federated.proto)

function(redial_add_example source)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

redial_add_example(with_port.cc)
redial_add_example(basics/greeter_server.cc greeter_proto)
redial_add_example(basics/raw_client.cc greeter_proto)
redial_add_example(basics/redial_client.cc greeter_proto redial::redial)
redial_add_example(basics/tuned_backoff.cc redial::redial)
redial_add_example(basics/shards.cc greeter_proto redial::redial)
redial_add_example(basics/failover.cc greeter_proto redial::redial)
redial_add_example(federated/aggregator.cc federated_proto absl::strings)
redial_add_example(federated/worker.cc federated_proto absl::strings redial::redial)

if(REDIAL_BUILD_PYTHON)
  set(generated ${PROJECT_BINARY_DIR}/python)
  add_custom_command(OUTPUT ${generated}/federated_pb2.py ${generated}/federated_pb2_grpc.py
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR}/federated federated.proto
            --python_out ${generated} --grpc_out ${generated}
            --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_python_plugin>
    DEPENDS federated/federated.proto)
  add_custom_target(federated_python ALL DEPENDS ${generated}/federated_pb2.py)
  set(python "'${REDIAL_PYTHON}' -B")
  set(plain_worker_prefix "${python} -m redial._run --wait-for 127.0.0.1 ")  # which is redial-run
  foreach(script worker asyncio_worker plain_worker)
    set(launcher ${CMAKE_CURRENT_BINARY_DIR}/python_${script})
    file(WRITE ${launcher} "#!/bin/sh\nPYTHONPATH='${generated}' exec ${${script}_prefix}${python} "
                           "'${CMAKE_CURRENT_SOURCE_DIR}/federated/${script}.py' \"$@\"\n")
    file(CHMOD ${launcher} PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
         WORLD_READ WORLD_EXECUTE)
  endforeach()
endif()
