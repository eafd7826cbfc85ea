# The product needs only the messages: net/ speaks gRPC in raw bytes. The stock stubs are for the
# tests, which prove with them that an ordinary gRPC client is served.
set(messages)
set(stubs)
file(GLOB protos CONFIGURE_DEPENDS rowfleet/v1/*.proto)
file(GLOB others CONFIGURE_DEPENDS rowfleet/etcd/*.proto rowfleet/standard/*.proto)
foreach(proto IN LISTS protos others)
  get_filename_component(name ${proto} NAME_WE)
  file(RELATIVE_PATH stem ${CMAKE_CURRENT_SOURCE_DIR} ${proto})
  string(REGEX REPLACE "[.]proto$" "" stem ${CMAKE_CURRENT_BINARY_DIR}/${stem})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} ${proto}
            --cpp_out ${CMAKE_CURRENT_BINARY_DIR} --grpc_out ${CMAKE_CURRENT_BINARY_DIR}
            --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
    DEPENDS ${proto} ${protos}
    VERBATIM)
  list(APPEND messages ${stem}.pb.cc)
  if(name MATCHES "^(fleet|rows|control)$")
    list(APPEND stubs ${stem}.grpc.pb.cc)
  endif()
endforeach()

rowfleet_library(protos SOURCES ${messages} PUBLIC protobuf::libprotobuf)
target_include_directories(rowfleet_protos SYSTEM PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
target_compile_options(rowfleet_protos PRIVATE -w -O1)
install(FILES ${protos} DESTINATION ${CMAKE_INSTALL_DATADIR}/rowfleet/protos/rowfleet/v1)

add_library(rowfleet_stock_stubs STATIC EXCLUDE_FROM_ALL ${stubs})
target_link_libraries(rowfleet_stock_stubs PUBLIC rowfleet::protos gRPC::grpc++)
target_compile_options(rowfleet_stock_stubs PRIVATE -w -O0)
